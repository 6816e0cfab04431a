import { borrowedCopy } from "../../../bytes/buffer-pool.js";
import { DELIMITED, ProtobufWriter, tag } from "../../../bytes/protobuf.js";
import { copyBytes } from "../../../bytes/words.js";
import { REQUEST_LIMITS } from "../../payload.js";
import { BY_RESOURCE, BY_SCOPE, DATA, REQUEST } from "../fields.js";
import { resourceOf, type ReceivedMetric } from "./metrics.js";

/**
 * A received request, or one part of a large one. It is a valid ExportMetricsServiceRequest, of a size that backends
 * accept.
 */
export interface Received {
  /** Its memory is borrowed from the buffer pool, and the last reader may return it. */
  readonly protobuf: Uint8Array;
  readonly points: number;
  /** The resources in the request, each as `job/instance`. */
  readonly resources: string[];
  /**
   * The gzip body that the client sent, if that body holds exactly these points. Forwarding it saves compressing again.
   */
  readonly gzipped?: Uint8Array;
}

const HEADROOM = 0.9;
const LEVELS = ["resourceHead", "scopeHead", "metricHead", "dataHead"] as const;
const writer = new ProtobufWriter();

/** How `Received.resources` names the resource of a metric. */
export function resourceKeyOf(metric: ReceivedMetric): string {
  const { service, instance } = resourceOf(metric);
  return `${service}/${instance}`;
}

/**
 * Builds export requests from chosen points, and starts a new request whenever one is full. Each request repeats the
 * resources, scopes and metrics that its points need. All builders of a thread share one buffer, so finish one builder
 * before creating the next.
 */
export class RequestBuilder {
  /** The size of the requests that are complete. */
  bytes = 0;
  readonly #requests: Received[] = [];
  /** The offsets of the messages that are not closed yet, outermost first. */
  readonly #open: number[] = [];
  #metric: ReceivedMetric | undefined;
  #points = 0;
  readonly #resources = new Set<string>();

  constructor() {
    writer.length = 0;
  }

  /** Adds the point whose bytes are in `view`, from `from` to `to`. */
  add(metric: ReceivedMetric, view: DataView, from: number, to: number): void {
    const at = this.allocate(metric, to - from);
    copyBytes(view, from, writer.view, at, to - from);
  }

  /** Adds a point of `size` bytes. The caller must write those bytes to `view`, at the offset that is returned. */
  allocate(metric: ReceivedMetric, size: number): number {
    if (this.#points === REQUEST_LIMITS.points || writer.length > REQUEST_LIMITS.unpackedBytes * HEADROOM) this.#cut();
    if (metric !== this.#metric) this.#enter(metric);
    writer.varint(tag(DATA.dataPoints, DELIMITED));
    writer.varint(size);
    writer.reserve(size);
    writer.length += size;
    this.#points++;
    return writer.length - size;
  }

  /** The request that is being written. `allocate` may replace it. */
  get view(): DataView {
    return writer.view;
  }

  finish(): Received[] {
    if (this.#points > 0) this.#cut();
    return this.#requests;
  }

  #enter(metric: ReceivedMetric): void {
    const before = this.#metric;
    const kept = before?.resourceHead !== metric.resourceHead ? 0 : before.scopeHead !== metric.scopeHead ? 1 : 2;
    this.#closeTo(kept);
    if (kept === 0) this.#resources.add(resourceKeyOf(metric));
    const fields = [REQUEST.resources, BY_RESOURCE.scopes, BY_SCOPE.items, metric.dataField];
    for (let level = kept; level < LEVELS.length; level++) {
      this.#open.push(writer.beginLong(fields[level]!));
      writer.raw(metric[LEVELS[level]!]);
    }
    this.#metric = metric;
  }

  #closeTo(level: number): void {
    while (this.#open.length > level) writer.endLong(this.#open.pop()!);
  }

  #cut(): void {
    this.#closeTo(0);
    this.bytes += writer.length;
    // A new buffer would outlive the young generation while rules are applied, and only a full garbage collection would
    // free it.
    const protobuf = borrowedCopy(writer.written());
    writer.length = 0;
    this.#requests.push({ protobuf, points: this.#points, resources: [...this.#resources] });
    this.#resources.clear();
    this.#metric = undefined;
    this.#points = 0;
  }
}
