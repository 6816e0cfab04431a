/** Passes the metrics that clients push to a receiver straight to the exporters. They never enter the series store. */
import { setImmediate } from "node:timers/promises";
import { returnBuffer } from "../bytes/buffer-pool.js";
import { bufferOf } from "../bytes/words.js";
import type { Received } from "../formats/otlp/read/builder.js";
import { filterMetrics } from "../formats/otlp/read/filter.js";
import { GatewayError } from "../model/errors.js";
import { formatBytes } from "../model/format.js";
import { waitAtMost } from "../runtime/waiting.js";
import { recordBytes } from "./backlog/record.js";
import { encodingGroupsOf, exportersOf, type EncodingGroup } from "./encoding-groups.js";
import type { Batch, Exporter, Receipt } from "./exporter.js";

/**
 * How long a client's request is held open while its data, which could not be written to disk, is being delivered. OTLP
 * clients give up after 10 s.
 */
const DELIVERY_TIMEOUT_MS = 5000;

/**
 * One received request, both as plain OTLP and as adapted for Prometheus. Each version is a list of smaller requests,
 * in the order in which they must be sent.
 */
export interface ReceivedRequest {
  readonly pieces: readonly Received[];
  /**
   * The version for remote write: deltas have been added up into cumulative totals, and each resource has its own `job`
   * and `instance`.
   */
  readonly forPrometheus: readonly Received[] | undefined;
  /** The request is refused if it is larger than this once encoded for one exporter. */
  readonly maxEncodedBytes: number;
}

/** Puts received metrics in the backlogs, all of a request or none of it. */
export class Forwarder {
  constructor(private readonly exporters: () => readonly Exporter[]) {}

  /** Whether some exporter, such as remote write, needs received data adapted to Prometheus's data model. */
  get hasPrometheusModel(): boolean {
    return this.#exporters().some(({ connection }) => connection.codec.prometheusModel);
  }

  /**
   * Returns an error if no exporter's backlog has room for `bytes` more. One exporter with room is enough, so that a
   * backend that is down does not block the data of another. An exporter whose backlog is full then evicts its oldest
   * data, and counts it as lost.
   */
  refusal(bytes: number): Error | undefined {
    return refusalOfAll(this.#exporters().map((exporter) => exporter.refusalOfReceived(bytes)));
  }

  /**
   * Encodes a request and stores it, or rejects and stores nothing. Calls must not overlap. The client may be told of
   * success only when the returned `secured` resolves. If `secured` rejects, the client must send the request again.
   */
  async add(request: ReceivedRequest): Promise<{ secured: Promise<void> }> {
    const encoded = [];
    for (const group of encodingGroupsOf(this.#exporters())) {
      const { batches, bytes } = await encode(group, request);
      for (const exporter of group.exporters) encoded.push({ exporter, batches, bytes });
    }
    const wanted = encoded.filter(({ batches }) => batches.length > 0);
    if (wanted.length === 0 && encoded.length > 0) return { secured: Promise.resolve() };
    const refusal = refusalOfAll(wanted.map(({ exporter, bytes }) => exporter.refusalOfReceived(bytes)));
    if (refusal) throw refusal;
    return { secured: secureAny(wanted.map(({ exporter, batches }) => exporter.enqueueReceived(batches))) };
  }

  #exporters(): Exporter[] {
    return exportersOf(this.exporters(), "metrics");
  }
}

/**
 * Encodes a received request for exporters that share an encoding. Each payload is a batch of its own, because two
 * payloads may hold the same series and must then be sent in order.
 */
async function encode(
  { codec, selector }: EncodingGroup,
  request: ReceivedRequest,
): Promise<{ batches: Batch[]; bytes: number }> {
  const batches: Batch[] = [];
  let bytes = 0;
  const pieces = codec.prometheusModel ? request.forPrometheus : request.pieces;
  if (!pieces) throw new GatewayError("BUSY", { message: "the exporters have just changed", hint: "send it again" });
  for (const whole of pieces) {
    for (const piece of selector.keeps ? filterMetrics(bufferOf(whole.protobuf), selector.keeps) : [whole]) {
      const streams = piece.resources;
      for (const payload of codec.fromOtlp(bufferOf(piece.protobuf), piece.points, "metrics", piece.gzipped)) {
        bytes += recordBytes({ streams, bytes: payload.body.length });
        if (bytes > request.maxEncodedBytes) throw expandsTooMuch(request.maxEncodedBytes);
        if (batches.push({ signal: "metrics", streams, format: codec.format, payloads: [payload] }) > 1) {
          await setImmediate();
        }
      }
      if (piece !== whole) returnBuffer(piece.protobuf.buffer);
    }
  }
  return { batches, bytes };
}

function refusalOfAll(refusals: readonly (Error | undefined)[]): Error | undefined {
  if (refusals.length > 0) return refusals.includes(undefined) ? undefined : refusals[0];
  return new GatewayError("NO_EXPORTER", {
    message: "the gateway has no exporter to pass metrics to",
    hint: "add one under exporters",
  });
}

async function secureAny(receipts: readonly Receipt[]): Promise<void> {
  if (receipts.some(({ isOnDisk }) => isOnDisk)) return;
  let isSecured = false;
  const secured = receipts.map(async (receipt) => {
    if (!(await receipt.secured())) throw new Error("evicted");
    isSecured = true;
  });
  await waitAtMost(
    DELIVERY_TIMEOUT_MS,
    Promise.any(secured).catch(() => {}),
  );
  if (isSecured) return;
  for (const receipt of receipts) receipt.withdraw();
  throw new GatewayError("BACKLOG_FULL", {
    message: "the gateway cannot write its backlog to disk, and its backend did not take the data in time",
    hint: "free some space in state_dir, or bring the backend back",
  });
}

function expandsTooMuch(maxBytes: number): GatewayError {
  return new GatewayError("BODY_TOO_LARGE", {
    message: `the request takes more than ${formatBytes(maxBytes)} once it is encoded for an exporter`,
    hint: "send smaller requests, or raise max_request_size",
  });
}
