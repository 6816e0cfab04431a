/** Some backends take a token in the path. Nothing tells a token from a name, so only well-known parts are shown. */
import { unescape } from "node:querystring";

const WORDS = new Set(
  `metrics logs write push receive ingest insert import api remote remote_write otlp otel opentelemetry prom prometheus
   multitenant workspaces federate probe actuator stats detailed per-object targets sd login auth`.split(/\s+/),
);
/** A version, or a number such as a tenant's. */
const SHORT_NUMBER = /^v?\d{0,3}$/;

const mayBeToken = (part: string): boolean => !WORDS.has(part) && !SHORT_NUMBER.test(part);

export function shownPath(pathname: string): string {
  return pathname.replace(/[^/]+/g, (part) => (mayBeToken(part) ? "***" : part));
}

/** The parts that `shownPath` hides, as they are sent and as the peer may decode them. */
export function hiddenParts(pathname: string): string[] {
  return pathname
    .split("/")
    .filter(mayBeToken)
    .flatMap((part) => [part, unescape(part)]);
}
