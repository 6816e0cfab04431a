const LOOPBACK = /^(?:(?:.+\.)?localhost\.?|(?:::ffff:)?127(?:\.\d+){3}|::1|::ffff:7f[\da-f]{2}:[\da-f]+)$/i;

/** Whether a host name or IP address is a loopback address. An IPv6 address may be in brackets. */
export function isLoopback(host: string): boolean {
  return LOOPBACK.test(host.replace(/^\[|\]$/g, ""));
}

/** Whether a request to this url stays on this host. A client that connects to 0.0.0.0 or [::] reaches its own host. */
export function isLocal(url: string | URL): boolean {
  const { hostname } = typeof url === "string" ? new URL(url) : url;
  return isLoopback(hostname) || hostname === "0.0.0.0" || hostname === "[::]";
}
