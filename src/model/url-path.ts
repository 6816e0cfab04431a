/** Masks url paths for display. Some servers take a token in the path, so only well-known path segments are shown. */
import { unescape } from "node:querystring";

const WORDS = new Set(
  `metrics logs write push receive ingest insert import api remote remote_write otlp otel opentelemetry prom prometheus
   multitenant workspaces federate probe actuator stats detailed per-object targets sd login auth token oauth oauth2`.split(
    /\s+/,
  ),
);
/** An API version or a short number, such as a tenant id. */
const SHORT_NUMBER = /^v?\d{0,3}$/;

const mayBeToken = (part: string): boolean => !WORDS.has(part) && !SHORT_NUMBER.test(part);

export function shownPath(pathname: string): string {
  return pathname.replace(/[^/]+/g, (part) => (mayBeToken(part) ? "***" : part));
}

/** The segments that `shownPath` masks, both as sent and percent-decoded. */
export function hiddenParts(pathname: string): string[] {
  return pathname
    .split("/")
    .filter(mayBeToken)
    .flatMap((part) => [part, unescape(part)]);
}
