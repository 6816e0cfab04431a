import { extname } from "node:path";
import type { FastifyInstance, FastifyReply } from "fastify";
import type { Gateway } from "../gateway/gateway.js";
import { registerPageData } from "./page-data.js";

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

/** Serves the status page: `/`, its files under `/page/`, and what it needs beyond `/api/status` under `/api/page/`. */
export function registerPage(app: FastifyInstance, gateway: Gateway): void {
  let files: Promise<Map<string, string>> | undefined;
  const sendAsset = async (name: string, reply: FastifyReply): Promise<unknown> => {
    files ??= import("./page-files.js").then(async ({ pageFiles }) => new Map(Object.entries(await pageFiles())));
    const body = (await files).get(name);
    return body ? reply.headers(HEADERS).type(TYPES[extname(name)]!).send(body) : reply.callNotFound();
  };
  app.get("/", (_, reply) => sendAsset("index.html", reply));
  app.get<{ Params: { name: string } }>("/page/:name", ({ params }, reply) => sendAsset(params.name, reply));
  registerPageData(app, gateway);
}
