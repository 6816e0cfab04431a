import { X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { setMaxListeners } from "node:events";
import { createSecureContext, type ConnectionOptions } from "node:tls";
import { buildConnector, Client, ProxyAgent, type Dispatcher } from "undici";
import { isLocal } from "../../model/address.js";
import { GatewayError, toProblem } from "../../model/errors.js";
import type { RemoteConfig } from "../../schema/remote.js";
import { largeReads } from "./reads.js";
import { proxyFor } from "./route.js";

/**
 * Idle connections are kept far longer than a collection interval, so that the next collection needs no new handshake.
 */
const KEEP_ALIVE_MS = 600_000;

type Tls = RemoteConfig["tls"];

interface Connection {
  readonly dispatcher: Dispatcher;
  /** How many sockets the dispatcher has opened so far. */
  opened: number;
}

/**
 * The kept-alive connections to one origin, with one version of the TLS files. A connection is created only when all the
 * others are busy. undici's `Pool` would do the same, but its request queue takes 16 KiB for each of thousands of targets.
 */
export class Connections {
  readonly proxy: URL | undefined;
  readonly #connections: Connection[] = [];
  /** Creates one more connection. It is `undefined` behind a proxy, where one `ProxyAgent` manages all connections. */
  readonly #createClient: (() => Client) | undefined;
  /** Aborts sockets that are still connecting. undici would let them time out, which keeps the process from exiting. */
  readonly #destroyed = new AbortController();

  constructor(
    url: URL,
    tls: Tls,
    private readonly maxConnections: number,
    timeoutMs: number,
  ) {
    const { signal } = this.#destroyed;
    setMaxListeners(0, signal);
    const connect = { ...(url.protocol === "https:" && tlsOptions(tls)), timeout: timeoutMs, signal };
    // The client's own deadline covers the whole request, so undici needs no timers for its parts.
    const options = { keepAliveTimeout: KEEP_ALIVE_MS, headersTimeout: 0, bodyTimeout: 0 };
    this.proxy = proxyFor(url);
    if (this.proxy) {
      const proxyOptions = { uri: this.proxy.href, proxyTunnel: false, requestTls: connect };
      this.#add(new ProxyAgent({ ...options, ...proxyOptions, connections: maxConnections }));
    } else {
      // All TLS sockets share one connector, because the connector caches TLS sessions.
      const secure = url.protocol === "https:" ? buildConnector(connect) : undefined;
      const plain = () => buildConnector({ ...connect, maxCachedSessions: 0, onread: largeReads(isLocal(url)) });
      this.#createClient = () => new Client(url.origin, { ...options, connect: secure ?? plain() });
    }
  }

  /** An idle connection, else a new one, else the one with the fewest requests. */
  choose(): Connection {
    if (!this.#createClient) return this.#connections[0]!;
    let best: Connection | undefined;
    for (const connection of this.#connections)
      if (!best || requestsOn(connection) < requestsOn(best)) best = connection;
    const isFull = this.#connections.length >= this.maxConnections;
    return best && (isFull || requestsOn(best) === 0) ? best : this.#add(this.#createClient());
  }

  /** Closes each connection once its requests have finished. */
  closeWhenIdle(): void {
    for (const { dispatcher } of this.#connections) dispatcher.close(() => {});
  }

  async destroy(): Promise<void> {
    await Promise.all(this.#connections.map(({ dispatcher }) => dispatcher.destroy()));
    this.#destroyed.abort();
  }

  #add(dispatcher: Dispatcher): Connection {
    const connection = { dispatcher, opened: 0 };
    dispatcher.on("connect", () => connection.opened++);
    this.#connections.push(connection);
    return connection;
  }
}

function requestsOn({ dispatcher }: Connection): number {
  return (dispatcher as Client).stats.size;
}

/** A string that changes whenever one of the TLS files is modified or replaced. */
export function tlsFilesVersion({ ca_file, cert_file, key_file }: Tls): string {
  const versionOf = (path: string | undefined): string => {
    if (path === undefined) return "";
    try {
      const { ino, size, ctimeMs } = statSync(path);
      return `${ino} ${size} ${ctimeMs};`;
    } catch {
      return "unreadable;";
    }
  };
  return versionOf(ca_file) + versionOf(cert_file) + versionOf(key_file);
}

export function tlsOptions(tls: Tls): ConnectionOptions {
  let concerned = "tls.ca_file";
  try {
    const read = (path: string | undefined): Buffer | undefined => (path ? readFileSync(path) : undefined);
    const ca = read(tls.ca_file);
    // Node.js silently accepts a file with no certificate in it, and then trusts no server. Parsing it here throws
    // instead.
    if (ca) new X509Certificate(ca);
    concerned = "tls.cert_file and tls.key_file";
    return {
      secureContext: createSecureContext({
        ca,
        cert: read(tls.cert_file),
        key: read(tls.key_file),
        // As in curl, every certificate in the file is trusted, whether or not it is a root.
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
