/**
 * Makes unary gRPC calls on `node:http2`. A compressed body from the backlog is sent as it is. `@grpc/grpc-js` would
 * need it decompressed, would compress it again, and would take several times the memory.
 */
import { connect, constants, type ClientHttp2Session, type IncomingHttpHeaders } from "node:http2";
import { CONTENT_TYPE, prefixOf } from "../../formats/grpc/frame.js";
import { statusIn, type Status } from "../../formats/grpc/status.js";
import { errorCode, GatewayError } from "../../model/errors.js";
import { openLogin } from "../../runtime/http/client.js";
import { tlsFilesVersion } from "../../runtime/http/connections.js";
import { credentialHeaders, type Login } from "../../runtime/http/credentials.js";
import { cancelled, connectionError, timedOut } from "../../runtime/http/failures.js";
import { proxyFor } from "../../runtime/http/route.js";
import { version } from "../../runtime/version.js";
import type { RemoteConfig } from "../../schema/remote.js";
import { openSocket } from "./socket.js";

export interface Reply {
  readonly headers: IncomingHttpHeaders;
  /** `undefined` if the server does not speak gRPC, or if the call was cut off. */
  readonly status: Status | undefined;
  readonly body: Buffer;
}

export const MAX_REPLY_BYTES = 4 * 2 ** 20;

/** One HTTP/2 connection to a server. It reconnects when the connection has ended or the TLS files have changed. */
export class Channel {
  readonly #closed = new AbortController();
  #session: ClientHttp2Session | undefined;
  #opening: Promise<ClientHttp2Session> | undefined;
  #login: Promise<Login> | undefined;
  #tlsVersion = "";

  constructor(
    private readonly url: URL,
    private readonly peer: RemoteConfig,
  ) {}

  /** Rejects with the same GatewayErrors as a request over HTTP/1. `encoding` is how `message` is compressed. */
  async call(path: string, message: Uint8Array, encoding: string | undefined, again = false): Promise<Reply> {
    // The old connection is closed gracefully, so that the calls on it can finish.
    if (this.#tlsVersion !== tlsFilesVersion(this.peer.tls)) this.#session?.close();
    const login = await (this.#login ??= openLogin(this.peer));
    const prefix = prefixOf(message, encoding !== undefined);
    const request = { method: "POST", host: this.url.host, path, headers: credentialHeaders(this.peer) };
    const headers = (await login?.authorize({ ...request, body: Buffer.concat([prefix, message]) })) ?? request.headers;
    const kept = this.#session && isOpen(this.#session) ? this.#session : undefined;
    try {
      if (this.#closed.signal.aborted) throw cancelled(this.url.origin);
      const session = kept ?? (await (this.#opening ??= this.#open()));
      const reply = await this.#exchange(session, path, headers, [prefix, message], encoding);
      const isRefused = reply.status?.code === "UNAUTHENTICATED" || Number(reply.headers[":status"]) === 401;
      return isRefused && !again && login?.refused?.(headers) ? await this.call(path, message, encoding, true) : reply;
    } catch (error) {
      // A server may close an idle connection at any moment. That is not an outage, so the call is repeated once on a
      // new connection.
      if (kept && !isOpen(kept) && !again && !(error instanceof GatewayError))
        return this.call(path, message, encoding, true);
      throw errorCode(error) === "ERR_HTTP2_ERROR"
        ? this.#notHttp2()
        : connectionError(this.url.origin, error, proxyFor(this.url));
    }
  }

  /** Aborts the calls that are in flight. */
  close(): void {
    this.#closed.abort();
    void this.#login?.then((login) => login.close?.());
  }

  async #open(): Promise<ClientHttp2Session> {
    this.#tlsVersion = tlsFilesVersion(this.peer.tls);
    const socket = await openSocket(this.url, this.peer, this.#closed.signal).finally(
      () => (this.#opening = undefined),
    );
    const session = connect(this.url.origin, { createConnection: () => socket, settings: { enablePush: false } });
    // Each call on the session receives the error too, and reports it.
    return (this.#session = session.on("error", () => {}).once("close", () => socket.destroy()));
  }

  #exchange(
    session: ClientHttp2Session,
    path: string,
    credentials: Record<string, string>,
    [prefix, message]: [Uint8Array, Uint8Array],
    encoding?: string,
  ): Promise<Reply> {
    const { timeout } = this.peer;
    const stream = session.request({
      "user-agent": `brokerscope/${version}`,
      ...asHttp2(credentials),
      ":method": "POST",
      ":path": path,
      "content-type": CONTENT_TYPE,
      te: "trailers",
      "grpc-timeout": `${Math.min(timeout, 99_999_999)}m`,
      "grpc-accept-encoding": "gzip",
      ...(encoding && { "grpc-encoding": encoding }),
    });
    stream.write(prefix);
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
        // The server may be gone, and would then never acknowledge a graceful close.
        session.close();
        setTimeout(() => session.destroy(), timeout).unref();
      }, timeout);
      const finish = (): void => {
        clearTimeout(timer);
        if (headers) resolve({ headers, status, body: Buffer.concat(chunks) });
        else reject(failure ?? new Error("the connection ended before the answer"));
        // The server may refuse the call before the whole message has been sent.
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

function isOpen({ closed, destroyed }: ClientHttp2Session): boolean {
  return !closed && !destroyed;
}

/** HTTP/2 calls the `Host` header `:authority`, and forbids the `Connection` header. */
function asHttp2({ host, ...headers }: Record<string, string>): Record<string, string> {
  delete headers.connection;
  return host ? { ...headers, ":authority": host } : headers;
}
