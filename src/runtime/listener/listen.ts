import type { IncomingMessage } from "node:http";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";

export interface Address {
  readonly host: string;
  readonly port: number;
}

export const LINGER_MS = 2000;

export function shownAddress({ host, port }: Address): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/**
 * Builds the error for an address that cannot be listened on. `key` is the address's configuration key, which the hint
 * names.
 */
export function listenFailed(error: unknown, address: Address, key: string): GatewayError {
  const faults: Record<string, { cause: string; hint: string }> = {
    EADDRINUSE: { cause: "the port is in use", hint: `stop what listens there, or choose another port in ${key}` },
    EACCES: { cause: "this user may not use the port", hint: `choose a port above 1023 in ${key}` },
    EADDRNOTAVAIL: { cause: "this host has no such address", hint: `put one of its own addresses in ${key}` },
  };
  const { cause = toProblem(error).message, hint = `check ${key}` } = faults[errorCode(error) ?? ""] ?? {};
  return new GatewayError("LISTEN_FAILED", { message: `cannot listen on ${shownAddress(address)}: ${cause}`, hint });
}

/**
 * Discards the rest of a refused request for a short time. Closing a socket with unread bytes resets it, and the client
 * may lose the reply.
 */
export function linger(request: IncomingMessage): void {
  const { socket } = request.resume();
  setTimeout(() => request.complete || socket.destroy(), LINGER_MS).unref();
}
