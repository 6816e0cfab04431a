import { toProblem } from "../model/errors.js";
import { quoted } from "../model/peer-text.js";
import type { ExporterConfig } from "./config.js";
import { bytesOf, HttpClient } from "../runtime/http/client.js";
import { shownUrl } from "../runtime/http/route.js";
import type { OtlpRequest } from "../formats/otlp/encoding.js";
import type { Format } from "../formats/otlp/pack.js";
import { judge, type Verdict } from "./verdict.js";

/** The most requests under way to one url. At a round trip of 100 ms that is 2,400,000 points a second. */
export const MAX_IN_FLIGHT = 16;
const MAX_REPLY_BYTES = 4 * 2 ** 20;
const NOTHING = Buffer.alloc(0);

export interface Parcel extends OtlpRequest {
  readonly format: Format;
}

/** Makes one attempt at one request. */
export interface Transport {
  /** The format that the backend is configured to get. */
  readonly format: Format;
  /** Never rejects. */
  send(parcel: Parcel): Promise<Verdict>;
  close(): Promise<void>;
}

export class HttpTransport implements Transport {
  readonly #client: HttpClient;
  readonly #where: string;

  constructor(
    url: URL,
    readonly format: ExporterConfig,
  ) {
    this.#client = new HttpClient(url.href, format, { maxBodyBytes: MAX_REPLY_BYTES, connections: MAX_IN_FLIGHT });
    this.#where = shownUrl(url);
  }

  async send({ body, format: { protocol, compression } }: Parcel): Promise<Verdict> {
    const headers = {
      "content-type": protocol === "http/json" ? "application/json" : "application/x-protobuf",
      ...(compression !== "none" && { "content-encoding": compression }),
    };
    try {
      const reply = await this.#client.request({ method: "POST", headers, body, publicBody: true, allow: "any" });
      return judge({
        where: this.#where,
        status: reply.status,
        contentType: String(reply.headers["content-type"] ?? "").toLowerCase(),
        retryAfter: String(reply.headers["retry-after"] ?? ""),
        // The status stands even if the body after it is cut off or too large.
        body: reply.headers["content-length"] === "0" ? NOTHING : await bytesOf(reply.body).catch(() => NOTHING),
        quote: quoted,
      });
    } catch (error) {
      return { kind: "retry", problem: toProblem(error) };
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}
