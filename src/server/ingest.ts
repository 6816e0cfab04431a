import type { IncomingMessage } from "node:http";
import type { FastifyInstance } from "fastify";
import { GatewayError } from "../model/errors.js";
import type { Gateway } from "../gateway/gateway.js";
import { decodedBody, tooLarge } from "../runtime/http/body.js";
import { bodyWithTimeout } from "../runtime/listener/body.js";
import { sendJson } from "./refusals.js";

const LINE_FEED = 0x0a;
const HASH = 0x23;
const GZIP_MAGIC = 0x1f;

/** `POST /ingest/:name`. The body streams into the reader that scrapes use, and is never held whole. */
export function registerIngest(app: FastifyInstance, gateway: Gateway): void {
  // Declaring that POST has no body stops fastify from parsing it, whatever its content type.
  app.addHttpMethod("POST", { hasBody: false, overrideExisting: true });

  app.post<{ Params: { name: string } }>("/ingest/:name", async ({ params: { name }, raw }, reply) => {
    const { table, skipped, warnings } = await gateway.ingest(name, {
      headers: raw.headers,
      body: pushedBody(raw, name, gateway),
    });
    return sendJson(reply, { samples: table.live.length, skipped_lines: skipped, warnings });
  });
}

/**
 * The body of a push. It is read only after the gateway has accepted the push, so an error here counts as a failed
 * collection.
 */
async function* pushedBody(request: IncomingMessage, name: string, { config }: Gateway): AsyncGenerator<Uint8Array> {
  const maxBytes = config.limits.max_body_size;
  if (Number(request.headers["content-length"]) > maxBytes) throw tooLarge(maxBytes);
  const scrape = config.scrapes.find((candidate) => candidate.push && candidate.name === name);
  const chunks = bodyWithTimeout(request, scrape?.timeout ?? config.server.timeout, "the scrape's timeout");

  let isOneComment: boolean | undefined;
  for await (const chunk of decodedBody(chunks, request.headers["content-encoding"], maxBytes)) {
    if (isOneComment === undefined && chunk[0] === GZIP_MAGIC)
      throw notText("looks like gzip", "send it with the header `Content-Encoding: gzip`");
    isOneComment = (isOneComment ?? chunk[0] === HASH) && !chunk.includes(LINE_FEED);
    yield chunk;
  }
  // `curl -d @file` strips line feeds, which turns a file that starts with # HELP into one comment and so an empty
  // push.
  if (isOneComment && !String(request.headers["content-type"]).includes("openmetrics"))
    throw notText("is one comment, as if its line feeds were removed", "with curl, use --data-binary in place of -d");
}

function notText(what: string, hint: string): GatewayError {
  return new GatewayError("NOT_METRICS", { message: `the body ${what}`, hint });
}
