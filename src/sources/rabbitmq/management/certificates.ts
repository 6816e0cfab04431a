import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import type { Clock } from "../../../runtime/clock.js";
import { readObject, type Call } from "../../shared/json-api.js";
import type { Collect } from "../../amqp/management/source.js";
import { stringsOf } from "../../shared/json-fields.js";
import { Cache } from "../../shared/cache.js";

/**
 * RabbitMQ's certificate health check lists expiry dates only when it fails, so the gateway asks about the next 100
 * years, in which every certificate expires.
 */
const PATH = "/api/health/checks/certificate-expiration/100/years";
const MAX_AGE_MS = 600_000;

const expiring = z.object({
  expired: z.array(
    z.object({
      protocol: z.string(),
      port: z.number(),
      certfile_expires_on: z.unknown(),
      cacertfile_expires_on: z.unknown(),
    }),
  ),
});

/**
 * The expiry time of each listener's certificate. `unreadable` if the health check itself fails, as it does on a file
 * that also holds a key.
 */
type Expiries = Map<string, number> | "unreadable";

export function certificatesCollector(clock: Clock): Collect {
  const cache = new Cache<Expiries>(clock);
  return async (call, out) => {
    const expiries = await cache.get({ maxAgeMs: MAX_AGE_MS }, () => readExpiries(call));
    if (expiries === "unreadable") {
      return out.warn({
        code: "CERTIFICATES_UNREADABLE",
        message: "RabbitMQ could not read the dates of its own certificates, so they are not watched",
        hint: "give each TLS listener a cacertfile, and keep the key out of its certfile",
      });
    }
    for (const [listener, expiresMs] of expiries) {
      out.add(broker.certificateRemaining, Math.round((expiresMs - clock.now()) / 1000), { listener });
    }
  };
}

async function readExpiries(call: Call): Promise<Expiries> {
  const reply = await call.get(PATH, [404, 500, 503]);
  if (reply.status !== 503) return reply.text().then(() => (reply.status === 500 ? "unreadable" : new Map()));
  const expiries = new Map<string, number>();
  for (const listener of (await readObject(reply, PATH, expiring)).expired) {
    const [own, authorities] = [timesOf(listener.certfile_expires_on), timesOf(listener.cacertfile_expires_on)];
    // A CA bundle often holds expired certificates that nothing needs, so only the latest expiry in the bundle counts.
    const soonest = Math.min(...own, authorities.length > 0 ? Math.max(...authorities) : Infinity);
    if (soonest < Infinity) expiries.set(`${listener.protocol}:${listener.port}`, soonest);
  }
  return expiries;
}

/** Parses RabbitMQ's dates, which are in UTC without a zone, and have no leading zero in the hour. */
function timesOf(dates: unknown): number[] {
  return (stringsOf(dates) ?? [])
    .map((date) => Date.parse(`${date.replace(/ (\d:)/, " 0$1").replace(" ", "T")}Z`))
    .filter(Number.isFinite);
}
