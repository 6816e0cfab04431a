const LOOPBACK = /^(?:(?:.+\.)?localhost\.?|(?:::ffff:)?127(?:\.\d+){3}|::1|::ffff:7f[\da-f]{2}:[\da-f]+)$/i;

/** Whether only this host can reach a host name or address. An IPv6 address may stand in brackets. */
export function isLoopback(host: string): boolean {
  return LOOPBACK.test(host.replace(/^\[|\]$/g, ""));
}

/** Whether a request to this url stays on this host. A listener on "any" address is open, but a client reaches itself. */
export function isLocal(url: string | URL): boolean {
  const { hostname } = typeof url === "string" ? new URL(url) : url;
  return isLoopback(hostname) || hostname === "0.0.0.0" || hostname === "[::]";
}
