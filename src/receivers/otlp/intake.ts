/** Takes an export request from its first byte to the backlogs, whether it came by HTTP or by gRPC. */
import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { returnBuffer } from "../../bytes/buffer-pool.js";
import { ByteWriter } from "../../bytes/byte-writer.js";
import { bufferOf } from "../../bytes/words.js";
import { compressionOf } from "../../formats/decompress.js";
import { PREFIX_BYTES, unframe } from "../../formats/grpc/frame.js";
import type { Received } from "../../formats/otlp/read/builder.js";
import { readMetrics, type Reading, type ReadTask } from "../../formats/otlp/read/read.js";
import { REQUEST_LIMITS } from "../../formats/payload.js";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import type { Rule } from "../../process/relabel/config.js";
import { tooLarge } from "../../runtime/http/body.js";
import { refusalOf } from "../../runtime/listener/access.js";
import { bodyWithTimeout } from "../../runtime/listener/body.js";
import type { Address } from "../../runtime/listener/listen.js";
import { SerialQueue } from "../../runtime/serial-queue.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import { sameConfig } from "../../schema/compare.js";
import type { GatewaySettings, ReceiverContext } from "../receiver.js";
import { BodyBudget, type BodyClaim } from "./body-budget.js";
import type { OtlpReceiverConfig } from "./config.js";
import type { PrometheusAdapter } from "./prometheus-adapter.js";
import { Rejections } from "./rejections.js";
import type { Relabeller } from "./relabeller.js";
import { StateBudget } from "./series-state.js";
import { ReceiverStats } from "./stats.js";

export interface Request {
  readonly listen: Address;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  readonly form: "protobuf" | "json" | "grpc";
  /** What is wrong with the request's path or content type. The client is told this only if its token is right. */
  readonly fault: GatewayError | undefined;
}

/** Either all of a request is safe in the backlogs, except for the `rejected` points, or none of it is. */
export type ExportResult = { readonly rejected: number; readonly reason: string } | Problem;

/**
 * A request that has been put in the exporters' backlogs. The client may be told of success once `secured` resolves,
 * which means that the data is on disk or delivered.
 */
interface Stored {
  readonly secured: Promise<void>;
  readonly points: number;
  readonly rejections: Rejections;
}

/** A body up to this size, once decompressed, is read on the main thread. A larger one is read on a worker. */
const MAX_INLINE_BYTES = REQUEST_LIMITS.unpackedBytes;

export class Intake {
  readonly stats: ReceiverStats;
  #config!: OtlpReceiverConfig;
  #settings!: GatewaySettings;
  #rules: readonly Rule[] = [];
  #relabeller: Relabeller | undefined;
  #adapter: PrometheusAdapter | undefined;
  readonly #bodies = new BodyBudget();
  readonly #state = new StateBudget();
  readonly #underWay = new Set<Promise<unknown>>();
  /** Requests are decompressed and stored one at a time, which keeps them in order and bounds their memory. */
  readonly #storing = new SerialQueue();
  /**
   * Keeps only one large request in memory decompressed at a time. Small requests are handled meanwhile, while a worker
   * thread parses the large one.
   */
  readonly #readingLarge = new SerialQueue();

  constructor(private readonly context: ReceiverContext) {
    this.stats = new ReceiverStats(context.log, context.clock);
  }

  get timeoutMs(): number {
    return this.#settings.server.timeout;
  }

  async configure(config: OtlpReceiverConfig, settings: GatewaySettings): Promise<void> {
    const rules = [...config.relabel, ...settings.relabel];
    if (rules.length > 0)
      this.#relabeller ??= new (await import("./relabeller.js")).Relabeller(this.context, this.#state);
    await this.#storing.run(() => {
      if (!sameConfig(rules, this.#rules)) this.#relabeller?.setRules((this.#rules = rules));
      this.#bodies.maxRequestBytes = config.max_request_size;
      this.#state.maxBytes = config.max_state_size;
      this.#config = config;
      this.#settings = settings;
    });
  }

  /** Receives, validates and stores one export request. Never rejects: a failure is returned as a `Problem`. */
  take(request: Request): Promise<ExportResult> {
    const claim = this.#bodies.claim();
    const result = this.#take(request, claim)
      .catch((error: unknown) => {
        const problem = toProblem(error);
        this.stats.refuse(problem);
        return problem;
      })
      .finally(() => {
        buffersDropped(claim.release());
        this.#underWay.delete(result);
      });
    this.#underWay.add(result);
    return result;
  }

  /** Resolves when the requests that are under way have had their responses written. */
  async answered(): Promise<void> {
    await Promise.all(this.#underWay);
    await setImmediate();
  }

  close(): Promise<void> {
    return this.#storing.run(async () => {
      await this.#relabeller?.close();
      await this.#adapter?.close();
    });
  }

  async #take(request: Request, claim: BodyClaim): Promise<ExportResult> {
    const { listen, headers, fault } = request;
    const own = this.#config.token && { token: this.#config.token, tokenKey: "the receiver's token" };
    const refusal = refusalOf({ method: "POST", headers }, { ...this.#settings.server, ...own, listen }) ?? fault;
    if (refusal) throw refusal;
    const task = await this.#receive(request, claim);
    const { secured, points, rejections } = (await this.#storeIfSmall(task)) ?? (await this.#storeLarge(task));
    await secured;
    return this.stats.accept(points, rejections);
  }

  /** Waits for the whole body. */
  async #receive({ headers, body: stream, form }: Request, claim: BodyClaim): Promise<ReadTask> {
    const { server, limits } = this.#settings;
    const maxBytes = Math.min(this.#config.max_request_size, limits.max_body_size);
    const framingBytes = form === "grpc" ? PREFIX_BYTES : 0;
    const expect = (bytes: number): void => {
      if (bytes - framingBytes > maxBytes) throw this.#tooLarge();
      claim.growTo(bytes);
    };
    const declaredBytes = Number(headers["content-length"]) || 0;
    expect(declaredBytes);
    let compression = compressionOf(headers["content-encoding"] ?? "");

    const received = new ByteWriter(declaredBytes);
    for await (const chunk of bodyWithTimeout(stream, server.timeout, "server.timeout")) {
      expect(received.length + chunk.length);
      received.raw(chunk);
    }
    let body = received.written();
    if (form === "grpc") {
      const { message, compressed } = unframe(body);
      body = bufferOf(message);
      compression = compressed ? compressionOf(String(headers["grpc-encoding"] ?? "none")) : undefined;
    }
    return {
      body,
      compression,
      json: form === "json",
      maxBytes,
      maxPoints: limits.max_series,
      maxPointBytes: limits.max_line_size,
      forPrometheus: this.context.forwarder.hasPrometheusModel,
    };
  }

  /**
   * Parses and stores a request on the main thread. Resolves with `undefined` if the body turns out to be so large that
   * a worker must parse it.
   */
  async #storeIfSmall(task: ReadTask): Promise<Stored | undefined> {
    if (task.body.length > MAX_INLINE_BYTES) return undefined;
    return this.#storing.run(async () => {
      // Waiting requests would otherwise run back to back, and keep timers and other sockets from their turn.
      if (this.#underWay.size > 1) await setImmediate();
      const reading = await readMetrics({ ...task, maxBytes: Math.min(task.maxBytes, MAX_INLINE_BYTES) });
      const mayFitOnWorker = "code" in reading && reading.code === "BODY_TOO_LARGE" && task.maxBytes > MAX_INLINE_BYTES;
      return mayFitOnWorker ? undefined : this.#store(reading, task);
    });
  }

  #storeLarge(task: ReadTask): Promise<Stored> {
    return this.#readingLarge.run(async () => {
      const reading = await this.context.pool.run<Reading | Problem>("read-metrics", task, 1);
      return this.#storing.run(() => this.#store(reading, task));
    });
  }

  async #store(reading: Reading | Problem, { maxBytes }: ReadTask): Promise<Stored> {
    if ("code" in reading)
      throw reading.code === "BODY_TOO_LARGE" ? this.#tooLarge() : new GatewayError(reading.code, reading);
    const { forwarder } = this.context;
    const rejections = new Rejections();
    if (reading.refused > 0) rejections.add("invalid", reading.reason, reading.refused);
    if (reading.pieces.length === 0) return { secured: Promise.resolve(), points: 0, rejections };
    // A request that will not fit in the backlog is refused here, before it changes any running total.
    const refusal = forwarder.refusal(reading.pieces.reduce((sum, { protobuf }) => sum + protobuf.length, 0));
    if (refusal) throw refusal;

    const adapter = forwarder.hasPrometheusModel ? await this.#prometheusAdapter() : undefined;
    const points = reading.pieces.reduce((sum, piece) => sum + piece.points, reading.refused);
    const pieces: Received[] = [];
    const forPrometheus: Received[] = [];
    // A request's buffers go back to the pool only if it has one part. The pool would keep all those of a larger one.
    const reused = reading.pieces.length === 1 ? reading.pieces[0] : undefined;
    // A worker's result stays reachable until a full garbage collection, so each part of the request is removed from
    // the result as it is processed.
    for (let piece; (piece = reading.pieces.shift());) {
      const relabelled = this.#rules.length > 0 ? await this.#relabeller!.apply(piece, rejections) : [piece];
      pieces.push(...relabelled);
      if (adapter) forPrometheus.push(...adapter.apply(relabelled, piece, rejections));
      // The decompressed body is garbage by now, and so is the part unless it is reused.
      buffersDropped(piece.protobuf.length * (reused ? 1 : 2));
      if (reading.pieces.length > 0) await setImmediate();
    }
    const maxEncodedBytes = Math.max(maxBytes, MAX_INLINE_BYTES) * 2;
    const { secured } = await forwarder.add({ pieces, forPrometheus: adapter && forPrometheus, maxEncodedBytes });
    if (reused) for (const { protobuf } of [reused, ...pieces, ...forPrometheus]) returnBuffer(protobuf.buffer);
    return { secured, points, rejections };
  }

  async #prometheusAdapter(): Promise<PrometheusAdapter> {
    const warn = (problem: Problem): void => this.stats.warn(problem);
    return (this.#adapter ??= new (await import("./prometheus-adapter.js")).PrometheusAdapter(
      this.context,
      this.#state,
      warn,
    ));
  }

  #tooLarge(): GatewayError {
    const { max_body_size } = this.#settings.limits;
    const { max_request_size } = this.#config;
    if (max_body_size < max_request_size) return tooLarge(max_body_size);
    return new GatewayError("BODY_TOO_LARGE", {
      message: `the body is larger than the receiver's max_request_size (${formatBytes(max_request_size)})`,
      hint: "send smaller requests, or raise max_request_size",
    });
  }
}
