import type { FastifyReply } from "fastify";
import type { Problem } from "../model/errors.js";

const STATUS_BY_CODE: Record<string, number> = {
  BAD_REQUEST: 400,
  BODY_CORRUPT: 400,
  BODY_CUT_OFF: 400,
  NOT_METRICS: 400,
  QUEUE_AMBIGUOUS: 400,
  TOKEN_NEEDED: 401,
  FOREIGN_HOST: 403,
  FOREIGN_ORIGIN: 403,
  PUSH_UNGUARDED: 403,
  NO_SUCH_PATH: 404,
  UNKNOWN_INCIDENT: 404,
  UNKNOWN_QUEUE: 404,
  UNKNOWN_SCRAPE: 404,
  TIMEOUT: 408,
  BODY_TOO_LARGE: 413,
  TOO_MANY_SERIES: 413,
  UNSUPPORTED_ENCODING: 415,
  BUSY: 429,
  CLIENTS_UNAVAILABLE: 503,
  QUEUE_STALE: 503,
};

/**
 * Sends an error as JSON. An error code that `STATUS_BY_CODE` does not list is an internal error, and gives HTTP 500.
 */
export function refuse(reply: FastifyReply, { code, message, hint }: Problem): FastifyReply {
  if (code === "BUSY") reply.header("retry-after", "1");
  if (code === "TOKEN_NEEDED") reply.header("www-authenticate", 'Basic realm="brokerscope", charset="UTF-8"');
  return sendJson(reply.code(STATUS_BY_CODE[code] ?? 500), { code, message, hint });
}

/** Sends JSON with a line feed at the end, so that the shell's prompt starts on a new line after `curl`. */
export function sendJson(reply: FastifyReply, body: object): FastifyReply {
  return reply.type("application/json; charset=utf-8").send(`${JSON.stringify(body)}\n`);
}
