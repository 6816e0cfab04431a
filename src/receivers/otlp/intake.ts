/** What becomes of a request, whichever protocol brought it. */
import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { bufferOf } from "../../bytes/words.js";
import { PREFIX_BYTES, unframe } from "../../formats/grpc/frame.js";
import { readMetrics, type Reading, type ReadTask } from "../../formats/otlp/read/read.js";
import { REQUEST_LIMITS } from "../../formats/payload.js";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { quoted } from "../../model/peer-text.js";
import { decodedBody, tooLarge } from "../../runtime/http/body.js";
import { refusalOf } from "../../runtime/listener/access.js";
import { arriving } from "../../runtime/listener/arriving.js";
import type { Address } from "../../runtime/listener/listen.js";
import { SerialQueue } from "../../runtime/serial-queue.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import type { ReceiverContext, Surroundings } from "../receiver.js";
import type { OtlpReceiverConfig } from "./config.js";
import type { Relabeller } from "./relabel.js";
import { Tally } from "./tally.js";

export interface Request {
  readonly listen: Address;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  readonly form: "protobuf" | "json" | "grpc";
  /** What the protocol has found wrong with it. Only a sender that may send is told. */
  readonly fault: GatewayError | undefined;
}

/** All of a request is in the backlogs but for the `rejected` points, or none of it is. */
export type Answer = { readonly rejected: number; readonly reason: string } | Problem;

/** The bodies in memory at once may be this large together, or as two of the largest. */
const HELD_BYTES = 128 * 2 ** 20;
const SHARE_BYTES = 16 * 2 ** 20;

export class Intake {
  readonly tally: Tally;
  #config!: OtlpReceiverConfig;
  #surroundings!: Surroundings;
  #relabeller: Relabeller | undefined;
  #heldBytes = 0;
  readonly #underWay = new Set<Promise<unknown>>();
  /** One request's points enter the backlogs before the next one's. */
  readonly #turns = new SerialQueue();

  constructor(private readonly context: ReceiverContext) {
    this.tally = new Tally(context.log, context.clock);
  }

  get timeoutMs(): number {
    return this.#surroundings.server.timeout;
  }

  async configure(config: OtlpReceiverConfig, surroundings: Surroundings): Promise<void> {
    const rules = [...config.relabel, ...surroundings.relabel];
    const relabelling = rules.length > 0 ? await import("./relabel.js") : undefined;
    this.#relabeller = relabelling && (this.#relabeller ?? new relabelling.Relabeller(this.context));
    this.#relabeller?.configure(rules, surroundings.limits.max_series);
    this.#config = config;
    this.#surroundings = surroundings;
  }

  /** Never rejects. */
  take(request: Request): Promise<Answer> {
    const held = { bytes: 0 };
    const answer = this.#take(request, held)
      .catch((error: unknown) => {
        const problem = toProblem(error);
        this.tally.refuse(problem);
        return problem;
      })
      .finally(() => {
        this.#heldBytes -= held.bytes;
        buffersDropped(held.bytes);
        this.#underWay.delete(answer);
      });
    this.#underWay.add(answer);
    return answer;
  }

  /** Resolves when the requests that are under way have had their answers written. */
  async answered(): Promise<void> {
    await Promise.all(this.#underWay);
    await setImmediate();
  }

  close(): Promise<void> {
    return this.#turns.run(() => this.#relabeller?.close());
  }

  async #take({ listen, headers, body: stream, form, fault }: Request, held: { bytes: number }): Promise<Answer> {
    const { server, limits } = this.#surroundings;
    const own = this.#config.token && { token: this.#config.token, tokenKey: "the receiver's token" };
    const refusal = refusalOf({ method: "POST", headers }, { ...server, ...own, listen }) ?? fault;
    if (refusal) throw refusal;
    this.#checkSize(Number(headers["content-length"]) - PREFIX_BYTES);

    let chunks: AsyncIterable<Uint8Array> = arriving(stream, server.timeout, "server.timeout");
    let encoding = headers["content-encoding"];
    if (form === "grpc") {
      const { message, compressed } = unframe(await this.#gather(chunks, held, PREFIX_BYTES));
      chunks = only(message);
      encoding = compressed ? String(headers["grpc-encoding"] ?? "none") : undefined;
    }
    const body = await this.#gather(decodedBody(chunks, encoding, limits.max_body_size), held, 0);
    const reading = await this.#read({
      body,
      json: form === "json",
      maxPoints: limits.max_series,
      maxPointBytes: limits.max_line_size,
    });
    return this.#turns.run(() => this.#pass(reading));
  }

  async #gather(chunks: AsyncIterable<Uint8Array>, held: { bytes: number }, framingBytes: number): Promise<Buffer> {
    const all = [];
    let bytes = 0;
    for await (const chunk of chunks) {
      this.#checkSize((bytes += chunk.length) - framingBytes);
      held.bytes += chunk.length;
      if ((this.#heldBytes += chunk.length) > Math.max(HELD_BYTES, 2 * this.#config.max_request_size + framingBytes)) {
        throw new GatewayError("BUSY", {
          message: "too many large requests are being read at once",
          hint: "send it again",
        });
      }
      all.push(chunk);
    }
    return all.length === 1 ? bufferOf(all[0]!) : Buffer.concat(all);
  }

  #checkSize(bytes: number): void {
    const { max_body_size } = this.#surroundings.limits;
    const { max_request_size } = this.#config;
    if (bytes > max_body_size && max_body_size < max_request_size) throw tooLarge(max_body_size);
    if (!(bytes > max_request_size)) return;
    throw new GatewayError("BODY_TOO_LARGE", {
      message: `the body is larger than the receiver's max_request_size (${formatBytes(max_request_size)})`,
      hint: "send smaller requests, or raise max_request_size",
    });
  }

  async #read(task: ReadTask): Promise<Reading> {
    const { length } = task.body;
    const read =
      length <= REQUEST_LIMITS.unpackedBytes
        ? readMetrics(task)
        : await this.context.pool.run<Reading | Problem>("read-metrics", task, length / SHARE_BYTES);
    if ("code" in read) throw new GatewayError(read.code, read);
    return read;
  }

  async #pass(reading: Reading): Promise<Answer> {
    const { backlogs } = this.context;
    const { points } = this.tally;
    const refusalFor = (): Error | undefined =>
      backlogs.refusal(reading.requests.reduce((sum, { protobuf }) => sum + protobuf.length, 0));
    const refusal = reading.requests.length > 0 && refusalFor();
    if (refusal) throw refusal;

    const {
      requests,
      filtered = 0,
      collided = 0,
      collisions = [],
    } = (await this.#relabeller?.apply(reading.requests)) ?? { requests: reading.requests };
    for (const request of requests) {
      if (request !== requests[0]) await setImmediate();
      if (!backlogs.add(request.resources, bufferOf(request.protobuf), request.points))
        throw refusalFor() ?? new Error("the backlog is full");
      points.accepted += request.points;
    }
    points.invalid += reading.refused;
    points.filtered += filtered;
    points.collided += collided;

    const reasons = [];
    if (reading.refused > 0) {
      reasons.push(quoted(reading.reason));
      this.tally.warn({
        code: "POINTS_INVALID",
        message: `received points were refused: ${reasons[0]}`,
        hint: "fix the sender",
      });
    }
    if (collided > 0) {
      const names = quoted([...collisions].join(", "));
      const message = `rules leave series of ${names} without a name, or make several identical whose values do not add up`;
      reasons.push(message);
      this.tally.warn({
        code: "RELABEL_COLLISION",
        message,
        hint: "keep __name__ and a label that tells them apart, or drop the metric",
      });
    }
    return { rejected: reading.refused + collided, reason: reasons.join("; ") };
  }
}

// eslint-disable-next-line @typescript-eslint/require-await -- It has the form of a body that is still arriving.
async function* only(chunk: Uint8Array): AsyncGenerator<Uint8Array> {
  yield chunk;
}
