/**
 * Unary gRPC calls on `node:http2`. A body goes as the backlog holds it, where `@grpc/grpc-js` would want it plain and
 * compress it again, and would take several times the memory.
 */
import { once } from "node:events";
import { connect, constants, type ClientHttp2Session, type IncomingHttpHeaders } from "node:http2";
import { connect as connectTcp, isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { Client } from "undici";
import { CONTENT_TYPE, prefixOf } from "../../formats/grpc/frame.js";
import { statusIn, type Status } from "../../formats/grpc/status.js";
import { errorCode, GatewayError } from "../../model/errors.js";
import { tlsFilesStamp, tlsOptions } from "../../runtime/http/connections.js";
import { credentialHeaders } from "../../runtime/http/credentials.js";
import { cancelled, connectionError, timedOut } from "../../runtime/http/failures.js";
import { proxyFor } from "../../runtime/http/route.js";
import { version } from "../../runtime/version.js";
import type { PeerConfig } from "../../schema/peer.js";

export interface Reply {
  readonly headers: IncomingHttpHeaders;
  /** `undefined` if what answered is no gRPC server, or if the call was cut off. */
  readonly status: Status | undefined;
  readonly body: Buffer;
}

export const MAX_REPLY_BYTES = 4 * 2 ** 20;

/** One connection to an origin, which is made again when it has ended or its TLS files have changed. */
export class Channel {
  readonly #closed = new AbortController();
  #current: { session: Promise<ClientHttp2Session>; tlsStamp: string } | undefined;

  constructor(
    private readonly url: URL,
    private readonly peer: PeerConfig,
  ) {}

  /** Rejects with the same GatewayErrors as a request over HTTP/1. `encoding` is how `message` is compressed. */
  async call(path: string, message: Uint8Array, encoding: string | undefined): Promise<Reply> {
    const kept = this.#current?.tlsStamp === tlsFilesStamp(this.peer.tls);
    try {
      if (this.#closed.signal.aborted) throw cancelled(this.url.origin);
      return await this.#exchange(await (kept ? this.#current!.session : this.#open()), path, message, encoding);
    } catch (error) {
      // A server may end a kept connection at any moment, which is no outage.
      if (kept && !this.#current && !(error instanceof GatewayError)) return this.call(path, message, encoding);
      throw errorCode(error) === "ERR_HTTP2_ERROR"
        ? this.#notHttp2()
        : connectionError(this.url.origin, error, proxyFor(this.url));
    }
  }

  /** Ends the calls that are under way. */
  close(): void {
    this.#closed.abort();
  }

  #open(): Promise<ClientHttp2Session> {
    // The calls on the connection before may finish.
    void this.#current?.session.then((session) => session.close(), ignore);
    const forget = (): void => void (this.#current === opened && (this.#current = undefined));
    const opened = { session: this.#connect(forget), tlsStamp: tlsFilesStamp(this.peer.tls) };
    opened.session.catch(forget);
    return (this.#current = opened).session;
  }

  async #connect(onEnd: () => void): Promise<ClientHttp2Session> {
    const { url, peer } = this;
    const { signal } = this.#closed;
    const host = url.hostname.replace(/^\[|\]$/g, "");
    const secure = url.protocol === "https:";
    const port = Number(url.port || (secure ? 443 : 80));
    const tls = secure ? tlsOptions(peer.tls) : undefined;
    const proxy = proxyFor(url);
    const plain = proxy
      ? await tunnel(proxy, `${url.hostname}:${port}`, peer.timeout, signal)
      : connectTcp({ host, port, noDelay: true });
    const servername = tls?.servername ?? (isIP(host) ? undefined : host);
    const socket = tls ? connectTls({ ...tls, socket: plain, host, servername, ALPNProtocols: ["h2"] }) : plain;
    const destroy = (error?: Error): void => void socket.destroy(error);
    const cancel = (): void => destroy(cancelled(url.origin));
    signal.addEventListener("abort", cancel);
    socket.once("close", () => signal.removeEventListener("abort", cancel));
    const timer = setTimeout(() => destroy(timedOut(url.origin, peer.timeout, false)), peer.timeout);
    try {
      if (tls || !proxy) await once(socket, tls ? "secureConnect" : "connect");
    } finally {
      clearTimeout(timer);
    }
    const session = connect(url.origin, { createConnection: () => socket, settings: { enablePush: false } });
    for (const event of ["error", "goaway", "close", "stalled"]) session.on(event, onEnd);
    // A peer that has vanished would never answer the farewell.
    session.once("stalled", () => setTimeout(destroy, peer.timeout).unref());
    return session;
  }

  #exchange(session: ClientHttp2Session, path: string, message: Uint8Array, encoding?: string): Promise<Reply> {
    const { timeout } = this.peer;
    const stream = session.request({
      "user-agent": `brokerscope/${version}`,
      ...asHttp2(credentialHeaders(this.peer)),
      ":method": "POST",
      ":path": path,
      "content-type": CONTENT_TYPE,
      te: "trailers",
      "grpc-timeout": `${Math.min(timeout, 99_999_999)}m`,
      "grpc-accept-encoding": "gzip",
      ...(encoding && { "grpc-encoding": encoding }),
    });
    stream.write(prefixOf(message, encoding !== undefined));
    stream.end(message);

    return new Promise((resolve, reject) => {
      let headers: IncomingHttpHeaders | undefined;
      let status: Status | undefined;
      let failure: Error | undefined;
      const chunks: Buffer[] = [];
      let bytes = 0;
      const timer = setTimeout(() => {
        reject(timedOut(this.url.origin, timeout, headers !== undefined));
        stream.close(constants.NGHTTP2_CANCEL);
        session.emit("stalled");
      }, timeout);
      const finish = (): void => {
        clearTimeout(timer);
        if (headers) resolve({ headers, status, body: Buffer.concat(chunks) });
        else reject(failure ?? new Error("the connection ended before the answer"));
        // A refusal may come before the whole message has gone.
        if (!stream.closed) stream.close(constants.NGHTTP2_CANCEL);
      };
      stream.on("response", (first) => (status = statusIn((headers = first))));
      stream.on("trailers", (last: IncomingHttpHeaders) => (status = statusIn(last)));
      stream.on("data", (chunk: Buffer) => (bytes += chunk.length) <= MAX_REPLY_BYTES && chunks.push(chunk));
      stream.on("error", (error: Error) => (failure = error.cause instanceof Error ? error.cause : error));
      stream.on("end", () => headers && finish()).on("close", finish);
    });
  }

  #notHttp2(): GatewayError {
    return new GatewayError("CONNECTION_FAILED", {
      message: `${this.url.origin} does not speak gRPC`,
      hint: "check the endpoint's scheme and port: gRPC is usually on 4317, and 4318 takes protocol http/protobuf",
    });
  }
}

function ignore(): void {}

/** HTTP/2 has another name for `Host`, and no `Connection`. */
function asHttp2({ host, connection: _, ...headers }: Record<string, string>): Record<string, string> {
  return host ? { ...headers, ":authority": host } : headers;
}

async function tunnel(proxy: URL, target: string, timeoutMs: number, signal: AbortSignal): Promise<Duplex> {
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64");
  const headers = { host: target, ...(proxy.username && { "proxy-authorization": `Basic ${login}` }) };
  const client = new Client(proxy.origin, { headersTimeout: timeoutMs, connectTimeout: timeoutMs });
  try {
    const { statusCode, socket } = await client.connect({ path: target, headers, signal });
    if (statusCode === 200) return socket;
    socket.destroy();
    throw new Error(`the proxy answered ${statusCode}`);
  } finally {
    await client.destroy();
  }
}
