import { once } from "node:events";
import { isIP } from "node:net";
import { connect } from "node:tls";
import { broker } from "../../../catalog/broker.js";
import type { Clock } from "../../../runtime/clock.js";
import type { ManagementConfig } from "../../amqp/config.js";
import { Cache } from "../../shared/cache.js";
import type { Endpoint } from "../../source.js";

const MAX_AGE_MS = 600_000;

/**
 * Reads the expiry of LavinMQ's certificate from a TLS handshake with the management port. No API reports it, and all
 * TLS ports use the same certificate.
 */
export function certificateCheck({ url, tls, timeout }: ManagementConfig, clock: Clock): Endpoint {
  const { hostname, port } = new URL(url);
  const host = hostname.replace(/^\[|\]$/g, "");
  const address = { host, port: Number(port || 443), servername: tls.server_name ?? (isIP(host) ? undefined : host) };
  const expiry = new Cache<number>(clock);

  async function read(signal: AbortSignal): Promise<number> {
    // The certificate is not verified, because an expired one must be read too. Nothing is sent over this connection.
    const socket = connect({ ...address, timeout, rejectUnauthorized: false });
    socket.once("timeout", () => socket.destroy(new Error("no answer")));
    const expiresMs = await once(socket, "secureConnect", { signal }).then(
      () => Date.parse(socket.getPeerCertificate().valid_to),
      // A failed connection is not reported here, because the management API requests to the same port report it.
      () => NaN,
    );
    socket.on("error", () => {}).destroy();
    return expiresMs;
  }

  return {
    name: "certificates",
    async collect(out, signal) {
      const remaining = Math.round(
        ((await expiry.get({ maxAgeMs: MAX_AGE_MS }, () => read(signal))) - clock.now()) / 1000,
      );
      if (!Number.isNaN(remaining))
        out.add(broker.certificateRemaining, remaining, { listener: `https:${address.port}` });
    },
  };
}
