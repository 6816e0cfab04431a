/** Reads back the requests that `RequestWriter` made, in order to cut them or to encode them with other options. */
import { uncompressSync } from "snappy";
import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import type { Exemplar } from "../../model/metric.js";
import { formatNumber } from "../../model/series-names.js";
import { doubleIn, fieldIn, payloadsIn, varintsIn } from "../otlp/read/message.js";
import type { Payload } from "../payload.js";
import {
  EXEMPLAR,
  FIELDS,
  LABEL,
  LABELS,
  METADATA,
  NATIVE_HISTOGRAM,
  SAMPLE,
  SAMPLES,
  SYMBOLS,
  TYPES,
} from "./fields.js";
import type { Options, Version } from "./fields.js";
import { Frames, writeClassicHistogram } from "./frames.js";
import { SeriesLabels } from "./labels.js";
import { classicOf, readNativeHistogram } from "./native-histogram.js";
import type { Family } from "./pieces.js";
import { requestWriter, type RequestWriter } from "./request.js";

const scratch = new ProtobufWriter();

/**
 * A remote write request from the backlog, which can be split or converted. Each method returns the same series,
 * encoded with `options`. Samples are copied as bytes, stale markers included.
 */
export class StoredRequest {
  /** The TimeSeries messages, each of which has one sample or one native histogram. */
  readonly #series: Buffer[];
  readonly #symbols: string[];
  /** The metadata of a 1.0 request, by metric name. */
  readonly #families = new Map<string, Family>();

  constructor(
    body: Uint8Array,
    private readonly version: Version,
  ) {
    const request = uncompressSync(body, { copyOutputData: true }) as Buffer;
    this.#series = [...payloadsIn(request, FIELDS[version].series)];
    this.#symbols = version === "2.0" ? Array.from(payloadsIn(request, SYMBOLS), String) : [];
    for (const metadata of version === "1.0" ? payloadsIn(request, METADATA[version].field) : []) {
      const name = this.#text(metadata, METADATA["1.0"].family);
      this.#families.set(name, this.#family(metadata, name));
    }
  }

  get hasNativeHistograms(): boolean {
    return this.#series.some((series) => fieldIn(series, FIELDS[this.version].histograms));
  }

  whole(options: Options): Payload[] {
    return this.#write(this.#series, options);
  }

  /**
   * Splits the request in two. The samples of each series stay in one half, so either half may be sent first, unless
   * the request has only one series.
   */
  halved(options: Options): Payload[] {
    const labelBytes = (series: Buffer): string => Buffer.concat([...payloadsIn(series, LABELS)]).toString("latin1");
    const groups = this.#groupedBy(labelBytes);
    return this.#writeHalves(groups.size > 1 ? [...groups.values()] : this.#series.map((series) => [series]), options)!;
  }

  /** Splits the request in two by `job` and `instance`. Returns `undefined` if all series have the same pair. */
  splitByResource(options: Options): Payload[] | undefined {
    const identityOf = (series: Buffer): string =>
      JSON.stringify(this.#labels(series).filter(([name]) => name === "job" || name === "instance"));
    return this.#writeHalves([...this.#groupedBy(identityOf).values()], options);
  }

  /** Splits the request into its earlier and its later samples. Returns `undefined` if all have the same timestamp. */
  splitByTime(options: Options): Payload[] | undefined {
    const byTime = [...this.#groupedBy((series) => this.#timeOf(series))].sort(([a], [b]) => a - b);
    return this.#writeHalves(
      byTime.map(([, group]) => group),
      options,
    );
  }

  #groupedBy<Key>(keyOf: (series: Buffer) => Key): Map<Key, Buffer[]> {
    const groups = new Map<Key, Buffer[]>();
    for (const series of this.#series) {
      const key = keyOf(series);
      if (!groups.get(key)?.push(series)) groups.set(key, [series]);
    }
    return groups;
  }

  #writeHalves(groups: readonly Buffer[][], options: Options): Payload[] | undefined {
    if (groups.length < 2) return undefined;
    const middle = Math.ceil(groups.length / 2);
    return [groups.slice(0, middle), groups.slice(middle)].flatMap((half) => this.#write(half.flat(), options));
  }

  #write(all: readonly Buffer[], { version, classicHistograms }: Options): Payload[] {
    const payloads = [];
    const request = requestWriter(version);
    for (const series of all) {
      const native = classicHistograms && fieldIn(series, FIELDS[this.version].histograms);
      if (native && request.full) {
        payloads.push(request.finish());
        request.clear();
      }
      if (native) this.#writeAsClassic(series, native.payload(), request);
      else this.#copy(series, request);
    }
    return [...payloads, request.finish()];
  }

  #copy(series: Buffer, request: RequestWriter): void {
    const [from, to] = [FIELDS[this.version], FIELDS[request.version]];
    scratch.length = 0;
    for (const fields = new ProtobufReader(series); fields.next();) {
      if (fields.field === SAMPLES) scratch.bytes(SAMPLES, fields.payload());
      else if (fields.field === from.histograms) scratch.bytes(to.histograms, fields.payload());
      else if (fields.field === from.exemplars) scratch.raw(request.exemplarField(this.#exemplar(fields.payload()), 0));
    }
    const { pieces, marks } = request;
    const place = marks.push(pieces.length) - 1;
    let name = "";
    for (const [key, value] of this.#labels(series)) {
      if (key !== "__name__") request.textLabel(key, value);
      else {
        name = value;
        marks.push(pieces.length);
      }
    }
    marks.push(pieces.length, pieces.length);
    request.series(place, request.frame(this.#familyOf(series, name), name), scratch.written());
  }

  #writeAsClassic(series: Buffer, histogram: Buffer, request: RequestWriter): void {
    const { __name__: name = "", ...labels } = Object.fromEntries(this.#labels(series));
    const help = this.#familyOf(series, name)?.help ?? "";
    const frames = new Frames(
      request,
      { name, kind: "histogram", prometheusType: "histogram", help, unit: "" },
      formatNumber,
    );
    const point = readNativeHistogram(histogram);
    const exemplars = Array.from(payloadsIn(series, FIELDS[this.version].exemplars), (it) => this.#exemplar(it));
    const place = new SeriesLabels(request, {}, "le").addTexts(labels);
    request.setTime(point.timeMs, 0);
    writeClassicHistogram(request, place, frames, { ...classicOf(point.histogram), ended: point.ended, exemplars });
  }

  #exemplar(message: Buffer): Exemplar {
    const labels = Object.fromEntries(this.#labels(message));
    return { labels, value: doubleIn(message, EXEMPLAR.value), timeMs: fieldIn(message, EXEMPLAR.timeMs)!.value };
  }

  #timeOf(series: Buffer): number {
    const sample = fieldIn(series, SAMPLES);
    if (sample) return fieldIn(sample.payload(), SAMPLE.timeMs)!.value;
    return fieldIn(fieldIn(series, FIELDS[this.version].histograms)!.payload(), NATIVE_HISTOGRAM.timeMs)!.value;
  }

  #familyOf(series: Buffer, name: string): Family | undefined {
    const base = name.replace(/_(?:bucket|sum|count)$/, "");
    if (this.version === "1.0") return this.#families.get(name) ?? this.#families.get(base);
    const metadata = fieldIn(series, METADATA["2.0"].field);
    const family = metadata && this.#family(metadata.payload(), name);
    return family?.type === "histogram" || family?.type === "summary" ? { ...family, name: base } : family;
  }

  #family(metadata: Buffer, name: string): Family {
    const { type, help, unit } = METADATA[this.version];
    const text = (field: number): string => this.#text(metadata, field);
    return { name, type: TYPES[fieldIn(metadata, type)!.value]!, help: text(help), unit: text(unit) };
  }

  #text(message: Buffer, field: number): string {
    const found = fieldIn(message, field);
    return !found ? "" : this.version === "1.0" ? found.string() : this.#symbols[found.value]!;
  }

  #labels(message: Buffer): [string, string][] {
    if (this.version === "1.0") {
      const labels = payloadsIn(message, LABELS);
      return Array.from(labels, (label) => [this.#text(label, LABEL.name), this.#text(label, LABEL.value)]);
    }
    const texts = varintsIn(message, LABELS).map((number) => this.#symbols[number]!);
    return Array.from({ length: texts.length / 2 }, (_, index) => [texts[index * 2]!, texts[index * 2 + 1]!]);
  }
}
