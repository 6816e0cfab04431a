import { StringDecoder } from "node:string_decoder";
import { returnBuffer } from "../../../bytes/buffer-pool.js";
import { HttpClient, type HttpReply, type HttpRequest } from "../../../runtime/http/client.js";
import type { SourceContext } from "../../source.js";
import type { ElementStream } from "../xml/parse.js";
import { asOauth2, type SolaceConfig } from "./config.js";
import { RateLimiter, type Priority } from "./rate-limiter.js";
import { readReply, SempError, type Reply } from "./reply.js";
import type { Request } from "./requests.js";
import { readV2Reply, V2_REFUSALS, type V2Reply } from "./v2-reply.js";

/** A request's priority for the rate limiter, and the signal that aborts it. */
export interface Scheduling {
  readonly priority: Priority;
  readonly signal: AbortSignal;
}

/**
 * The largest SEMP v2 reply. A page of 100 objects is a few hundred kilobytes, and `JSON.parse` blocks the event loop
 * for the whole reply.
 */
const MAX_V2_BYTES = 16 << 20;

/**
 * The HTTP client for a broker's SEMP port. Each login writes a line to the broker's event log, so a second connection
 * is opened only when a slow reply would delay an urgent request. Each method rejects with a `SempError` if the broker
 * refuses the request.
 */
export class Semp {
  readonly #http: HttpClient;
  readonly #path: string;
  readonly #rateLimiter: RateLimiter;

  constructor(config: SolaceConfig, { settings, clock }: SourceContext) {
    const remote = config.oauth ? { ...config, oauth2: asOauth2(config.oauth) } : config;
    this.#http = new HttpClient(config.url, remote, {
      maxBodyBytes: settings.limits.max_body_size,
      connections: 2,
      clock,
    });
    this.#path = new URL(config.url).pathname.endsWith("/SEMP") ? "" : "/SEMP";
    this.#rateLimiter = new RateLimiter(1000 / config.requests_per_second);
  }

  send(request: Request, scheduling: Scheduling, objects?: ElementStream): Promise<Reply> {
    return this.post(request, scheduling, (body) => readReply(body, request, objects));
  }

  /** @param path The path and query under SEMP v2's monitor API. */
  get(path: string, scheduling: Scheduling): Promise<V2Reply> {
    const request = { path: `${this.#path}/v2/monitor${path}`, allow: V2_REFUSALS };
    const command = `GET ${path.split("?")[0]}`;
    return this.#exchange(request, scheduling, async ({ status, body }) => {
      const decoder = new StringDecoder();
      let json = "";
      let length = 0;
      for await (const chunk of borrowed(body)) {
        if ((length += chunk.length) > MAX_V2_BYTES) {
          throw new SempError({ code: "SEMP_REPLY_LIMIT", command, words: "the reply is larger than 16 MiB" });
        }
        json += decoder.write(chunk);
      }
      return readV2Reply(status, parsed(json + decoder.end()), command);
    });
  }

  close(): Promise<unknown> {
    return this.#http.close();
  }

  /** Sends a SEMP v1 request. The rate limiter counts the request as running until `read` has finished. */
  post<T>(
    { body, command }: Request,
    scheduling: Scheduling,
    read: (body: HttpReply["body"]) => Promise<T>,
  ): Promise<T> {
    const headers = { "content-type": "application/xml" };
    return this.#exchange(
      { method: "POST", path: this.#path, headers, body, allow: [403] },
      scheduling,
      async (reply) => {
        const { status } = reply;
        if (status !== 403) return read(borrowed(reply.body));
        await reply.text();
        throw new SempError({ code: "SEMP_PERMISSION", command, words: `${status} Forbidden`, status });
      },
    );
  }

  #exchange<T>(
    request: HttpRequest,
    { priority, signal }: Scheduling,
    read: (reply: HttpReply) => Promise<T>,
  ): Promise<T> {
    return this.#rateLimiter.run(priority, signal, async () => read(await this.#http.request({ ...request, signal })));
  }
}

/**
 * Yields the chunks of a reply, and returns each buffer to the pool when the next is requested. A chunk is therefore
 * valid only until then.
 */
async function* borrowed(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let last: ArrayBufferLike | undefined;
  for await (const chunk of chunks) {
    // Several chunks in a row can lie in one buffer.
    if (last && last !== chunk.buffer) returnBuffer(last);
    last = chunk.buffer;
    yield chunk;
  }
  if (last) returnBuffer(last);
}

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
