/**
 * The schemas of durations, sizes, urls, addresses and secrets. Each `title` is the type name in the configuration
 * reference. config/load/normalize.ts has already expanded references and converted numbers and booleans.
 */
import * as z from "zod";
import { isLocal } from "../model/address.js";
import { Secret } from "./secret.js";

const DURATION_UNITS = unitTable({
  "ms msec millisecond milliseconds": 1,
  "s sec secs second seconds": 1000,
  "m min mins minute minutes": 60_000,
  "h hr hour hours": 3_600_000,
  "d day days": 86_400_000,
});
const SIZE_UNITS = unitTable({
  "b byte bytes": 1,
  "k kb": 1e3,
  "m mb": 1e6,
  "g gb": 1e9,
  "t tb": 1e12,
  "ki kib": 2 ** 10,
  "mi mib": 2 ** 20,
  "gi gib": 2 ** 30,
  "ti tib": 2 ** 40,
});
/**
 * The largest duration that may be written without a unit, as seconds. A larger number could as well mean milliseconds,
 * so it is rejected.
 */
const MAX_BARE_SECONDS = 300;
/** Node.js fires a timer of more than 2^31 ms immediately. */
const MAX_DURATION_MS = 24 * 86_400_000;

function unitTable(spellings: Record<string, number>): ReadonlyMap<string, number> {
  return new Map(Object.entries(spellings).flatMap(([names, size]) => names.split(" ").map((name) => [name, size])));
}

/** Adds up the parts of a value such as `1m30s`. Returns NaN if the value is malformed or has an unknown unit. */
function sumOfTerms(value: string, units: ReadonlyMap<string, number>): number {
  let sum = 0;
  const rest = value.toLowerCase().replace(/(\d+(?:\.\d+)?)\s?([a-z]+)\s?/gy, (_, amount: string, unit: string) => {
    sum += Number(amount) * (units.get(unit) ?? NaN);
    return "";
  });
  return value && !rest ? Math.round(sum) : NaN;
}

/**
 * Builds a schema for a value that is parsed from a string. `read` must not put the value in an error message, because
 * the value may be a secret under the wrong key.
 */
function parsedText<T>(title: string, read: (value: string, refuse: (message: string) => never) => T) {
  return z
    .string()
    .meta({ title })
    .transform((value, context) =>
      read(value.trim(), (message) => {
        context.addIssue({ code: "custom", message });
        return z.NEVER;
      }),
    );
}

/**
 * Parses a duration such as `30d` to milliseconds. Unlike the `duration` schema, it has no 24-day limit, so it must not
 * be used for a timer.
 */
export const timeSpan = parsedText("duration", readDuration);
/** Parses a duration such as `1m30s` to milliseconds. The maximum is 24 days, which a Node.js timer can still wait. */
export const duration = parsedText("duration", (value, refuse) => {
  const ms = readDuration(value, refuse);
  return ms > MAX_DURATION_MS ? refuse("must be 24d at most") : ms;
});
export const interval = duration.refine((ms) => ms >= 1000, "an interval must be 1s at least");
/** A timeout: a duration that must be more than zero. */
export const deadline = duration.refine((ms) => ms > 0, "must be more than 0: a deadline cannot be turned off");

/** Parses a size such as `512MiB` to bytes. */
export const size = parsedText("size", (value, refuse) => {
  const bytes = sumOfTerms(value, SIZE_UNITS);
  return Number.isSafeInteger(bytes) ? bytes : refuse("expected a size with its unit, such as 64KiB, 512MiB or 1GB");
});

export const text = z.string();
export const count = z.number().int().nonnegative();
export const flag = z.boolean();

/**
 * The scheme may be omitted only for a loopback address. For other hosts, assuming `http` could send a password
 * unencrypted.
 */
export const url = parsedText("url", (value, refuse) => {
  const hasScheme = value.includes("://");
  const whole = hasScheme ? value : `http://${value}`;
  if (/\s/.test(whole) || !URL.canParse(whole)) return refuse("expected a url, such as http://127.0.0.1:15692");
  const { protocol, username, password } = new URL(whole);
  if (username || password) return refuse("holds a login: move it to the keys username and password");
  if (!hasScheme && !isLocal(whole)) return refuse("has no scheme: start it with http:// or https://");
  return /^https?:$/.test(protocol) ? whole : refuse(`must start with http:// or https://, not ${protocol}//`);
});

/** A listener's `host:port`. A port alone means loopback, and `:port` means every IPv4 interface. */
export const address = parsedText("address", (value, refuse) => {
  const [, host, port] = /^(?:(\[[\da-f:.]+\]|[\w.-]*):)?(\d{1,5})$/i.exec(value) ?? [];
  if (!(Number(port) <= 65_535)) return refuse("expected host:port with a port up to 65535, such as 127.0.0.1:9464");
  return { host: (host ?? "127.0.0.1").replace(/^\[|\]$/g, "") || "0.0.0.0", port: Number(port) };
});

export const secret = z
  .union([z.string(), z.instanceof(Secret)])
  .meta({ title: "secret" })
  .transform((value) => (value instanceof Secret ? value : new Secret(() => value)));

function readDuration(value: string, refuse: (message: string) => never): number {
  const bare = /^\d+(?:\.\d+)?$/.test(value);
  if (bare && Number(value) > MAX_BARE_SECONDS)
    return refuse("could be seconds or milliseconds: add the unit, s or ms");
  const ms = sumOfTerms(bare ? `${value}s` : value, DURATION_UNITS);
  return Number.isSafeInteger(ms) ? ms : refuse("expected a duration, such as 500ms, 15s, 1m30s or 2h");
}
