import { extname } from "node:path";
import type { FastifyInstance, FastifyReply } from "fastify";
import type { Gateway } from "../gateway/gateway.js";
import { registerIncidentList } from "./page-api/incident-list.js";
import { registerQueueDetail } from "./page-api/queue-detail.js";
import { registerQueueList } from "./page-api/queue-list.js";
import { registerPageStatus } from "./page-api/status.js";

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};
const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "referrer-policy": "no-referrer",
};

/**
 * Serves the status page at `/`, its files under `/page/`, and its data under `/api/page/`. The paths under those two
 * prefixes are not a public API, and may change in any release.
 */
export function registerPage(app: FastifyInstance, gateway: Gateway): void {
  let files: Promise<Map<string, string>> | undefined;
  const sendAsset = async (name: string, reply: FastifyReply): Promise<unknown> => {
    files ??= import("./page-files.js").then(
      async ({ bundlePage }) => new Map(Object.entries((await bundlePage()).files)),
    );
    const body = (await files).get(name);
    return body ? reply.headers(HEADERS).type(TYPES[extname(name)]!).send(body) : reply.callNotFound();
  };
  app.get("/", (_, reply) => sendAsset("index.html", reply));
  app.get<{ Params: { name: string } }>("/page/:name", ({ params }, reply) => sendAsset(params.name, reply));
  registerPageStatus(app, gateway);
  registerQueueList(app, gateway);
  registerQueueDetail(app, gateway);
  registerIncidentList(app, gateway);
}
