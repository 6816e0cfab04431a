import { X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { setMaxListeners } from "node:events";
import { createSecureContext, type ConnectionOptions } from "node:tls";
import { setFlagsFromString } from "node:v8";
import { buildConnector, Client, Pool, ProxyAgent, type Dispatcher } from "undici";
import { isLocal } from "../../model/address.js";
import { GatewayError, toProblem } from "../../model/errors.js";
import type { PeerConfig } from "../../schema/peer.js";
import { largeReads } from "./reads.js";
import { proxyFor } from "./route.js";

// undici parses HTTP in WebAssembly. V8's optimizing compiler would take 43 MiB, by the benchmark's small broker, to
// recompile that parser, which reads a few headers for each reply and skips over the body.
setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");

/** Far longer than an interval, so that a round costs no handshake. */
const KEEP_ALIVE_MS = 600_000;

type Tls = PeerConfig["tls"];

/** The kept connections to one origin, made with the TLS files as they were at one moment. */
export class Connections {
  /** How many have been opened so far. */
  opened = 0;
  readonly proxy: URL | undefined;
  readonly dispatcher: Dispatcher;
  /** undici lets a socket that is still connecting run into its timeout, which would keep the process from ending. */
  readonly #destroyed = new AbortController();

  constructor(url: URL, tls: Tls, most: number, timeoutMs: number) {
    const { signal } = this.#destroyed;
    setMaxListeners(0, signal);
    const connect = { ...(url.protocol === "https:" && tlsOptions(tls)), timeout: timeoutMs, signal };
    // The client's own deadline covers the whole request, so undici needs no timers for its parts.
    const options = { connections: most, keepAliveTimeout: KEEP_ALIVE_MS, headersTimeout: 0, bodyTimeout: 0 };
    this.proxy = proxyFor(url);
    if (this.proxy) {
      this.dispatcher = new ProxyAgent({ ...options, uri: this.proxy.href, proxyTunnel: false, requestTls: connect });
    } else {
      // One connector for all secure sockets, since it keeps their sessions.
      const secure = url.protocol === "https:" ? buildConnector(connect) : undefined;
      const plain = () => buildConnector({ ...connect, maxCachedSessions: 0, onread: largeReads(isLocal(url)) });
      this.dispatcher = new Pool(url.origin, {
        ...options,
        factory: (origin, given) => new Client(origin, { ...given, connect: secure ?? plain() }),
      });
    }
    this.dispatcher.on("connect", () => this.opened++);
  }

  async destroy(): Promise<void> {
    await this.dispatcher.destroy();
    this.#destroyed.abort();
  }
}

/** Differs whenever one of the TLS files has been changed or replaced. */
export function tlsFilesStamp({ ca_file, cert_file, key_file }: Tls): string {
  const stampOf = (path: string | undefined): string => {
    if (path === undefined) return "";
    try {
      const { ino, size, ctimeMs } = statSync(path);
      return `${ino} ${size} ${ctimeMs};`;
    } catch {
      return "unreadable;";
    }
  };
  return stampOf(ca_file) + stampOf(cert_file) + stampOf(key_file);
}

export function tlsOptions(tls: Tls): ConnectionOptions {
  let concerned = "tls.ca_file";
  try {
    const read = (path: string | undefined): Buffer | undefined => (path ? readFileSync(path) : undefined);
    const ca = read(tls.ca_file);
    // Node.js takes a file with no certificate in it without a word, and then trusts nobody.
    if (ca) new X509Certificate(ca);
    concerned = "tls.cert_file and tls.key_file";
    return {
      secureContext: createSecureContext({
        ca,
        cert: read(tls.cert_file),
        key: read(tls.key_file),
        // As with curl, any certificate in the file is an anchor, be it a root or not.
        allowPartialTrustChain: ca !== undefined,
      }),
      servername: tls.server_name,
      rejectUnauthorized: !tls.insecure_skip_verify,
    };
  } catch (cause) {
    throw new GatewayError("TLS_FAILED", {
      message: `${concerned} cannot be used: ${toProblem(cause).message}`,
      hint: "give PEM files that the gateway's user may read; the key must be the certificate's, with no passphrase",
      cause,
    });
  }
}
