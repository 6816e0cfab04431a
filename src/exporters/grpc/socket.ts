import { once } from "node:events";
import { connect as connectTcp, isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { Client } from "undici";
import { tlsOptions } from "../../runtime/http/connections.js";
import { cancelled, timedOut } from "../../runtime/http/failures.js";
import { proxyFor } from "../../runtime/http/route.js";
import type { RemoteConfig } from "../../schema/remote.js";

/**
 * Opens a socket for HTTP/2, with the same TLS settings and proxy as an HTTP/1 request would use. Aborting `signal`
 * destroys the socket.
 */
export async function openSocket(url: URL, peer: RemoteConfig, signal: AbortSignal): Promise<Duplex> {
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
  const destroy = (error: Error): void => void socket.destroy(error);
  const cancel = (): void => destroy(cancelled(url.origin));
  signal.addEventListener("abort", cancel);
  socket.once("close", () => signal.removeEventListener("abort", cancel));
  const timer = setTimeout(() => destroy(timedOut(url.origin, peer.timeout, false)), peer.timeout);
  try {
    if (tls || !proxy) await once(socket, tls ? "secureConnect" : "connect");
  } finally {
    clearTimeout(timer);
  }
  return socket;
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
