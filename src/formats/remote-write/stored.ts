/** Reads back the requests that `RequestWriter` made, to cut them or to give them the other version. */
import { uncompressSync } from "snappy";
import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import { payloadOf } from "../otlp/read/attributes.js";
import { fieldIn, payloadsIn } from "../otlp/read/metrics.js";
import { varintsIn } from "../otlp/read/point.js";
import type { Payload } from "../payload.js";
import { EXEMPLAR, FIELDS, LABELS, METADATA, SAMPLES, SYMBOLS, TYPES, type Version } from "./fields.js";
import type { Family } from "./pieces.js";
import { requestWriter, type RequestWriter } from "./request.js";

const scratch = new ProtobufWriter();

/** Each method gives the same series in that version. Samples keep their bytes, and so their stale markers. */
export class StoredRequest {
  readonly #series: Buffer[];
  readonly #symbols: string[];
  /** Of 1.0, by name. */
  readonly #families = new Map<string, Family>();

  constructor(
    body: Uint8Array,
    private readonly version: Version,
  ) {
    const request = uncompressSync(body, { copyOutputData: true }) as Buffer;
    this.#series = [...payloadsIn(request, FIELDS[version].series)];
    this.#symbols = Array.from(payloadsIn(request, SYMBOLS), String);
    for (const metadata of version === "1.0" ? payloadsIn(request, METADATA[version].field) : []) {
      const name = this.#text(metadata, METADATA["1.0"].family);
      this.#families.set(name, this.#family(metadata, name));
    }
  }

  whole(version: Version): Payload[] {
    return [this.#write(this.#series, version)];
  }

  halved(version: Version): Payload[] {
    return halves(this.#series).map((half) => this.#write(half, version));
  }

  /** Halved between its resources. `undefined` if it has only one. */
  separated(version: Version): Payload[] | undefined {
    const resources = new Map<string, Buffer[]>();
    for (const series of this.#series) {
      const key = JSON.stringify(this.#labels(series).filter(([name]) => name === "job" || name === "instance"));
      if (!resources.has(key)) resources.set(key, []);
      resources.get(key)!.push(series);
    }
    return resources.size < 2
      ? undefined
      : halves([...resources.values()]).map((half) => this.#write(half.flat(), version));
  }

  #write(series: readonly Buffer[], version: Version): Payload {
    const request = requestWriter(version);
    for (const one of series) this.#copy(one, request);
    return request.finish();
  }

  #copy(series: Buffer, request: RequestWriter): void {
    const [from, to] = [FIELDS[this.version], FIELDS[request.version]];
    scratch.length = 0;
    for (const fields = new ProtobufReader(series); fields.next();) {
      const payload = payloadOf(fields);
      if (fields.field === SAMPLES) scratch.bytes(SAMPLES, payload);
      else if (fields.field === from.histograms) scratch.bytes(to.histograms, payload);
      else if (fields.field === from.exemplars) {
        const labels = Object.fromEntries(this.#labels(payload));
        const value = payload.readDoubleLE(fieldIn(payload, EXEMPLAR.value)!.from);
        scratch.raw(request.exemplarField({ labels, value, timeMs: fieldIn(payload, EXEMPLAR.timeMs)!.value }, 0));
      }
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

  #familyOf(series: Buffer, name: string): Family | undefined {
    const base = name.replace(/_(?:bucket|sum|count)$/, "");
    if (this.version === "1.0") return this.#families.get(name) ?? this.#families.get(base);
    const metadata = fieldIn(series, METADATA["2.0"].field);
    const family = metadata && this.#family(payloadOf(metadata), name);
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
      return Array.from(payloadsIn(message, LABELS), (label) => [this.#text(label, 1), this.#text(label, 2)]);
    }
    const texts = varintsIn(message, LABELS).map((number) => this.#symbols[number]!);
    return Array.from({ length: texts.length / 2 }, (_, index) => [texts[index * 2]!, texts[index * 2 + 1]!]);
  }
}

function halves<T>(items: readonly T[]): T[][] {
  const middle = Math.ceil(items.length / 2);
  return [items.slice(0, middle), items.slice(middle)];
}
