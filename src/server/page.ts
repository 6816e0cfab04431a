import { extname } from "node:path";
import type { FastifyInstance, FastifyReply } from "fastify";
import type { Gateway } from "../gateway/gateway.js";
import { ChartHistory } from "./page-history.js";
import { rankQueues } from "./page-queues.js";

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
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

/** Serves the status page: `/`, its files under `/page/`, and what it needs beyond `/api/status` under `/api/page/`. */
export function registerPage(app: FastifyInstance, gateway: Gateway): void {
  const history = new ChartHistory(gateway);
  history.start();
  app.addHook("onClose", (_, done) => {
    history.stop();
    done();
  });

  let files: Promise<Map<string, string>> | undefined;
  const sendAsset = async (name: string, reply: FastifyReply): Promise<unknown> => {
    files ??= import("./page-files.js").then(async ({ pageFiles }) => new Map(Object.entries(await pageFiles())));
    const body = (await files).get(name);
    return body ? reply.headers(HEADERS).type(TYPES[extname(name)]!).send(body) : reply.callNotFound();
  };
  app.get("/", (_, reply) => sendAsset("index.html", reply));
  app.get<{ Params: { name: string } }>("/page/:name", ({ params }, reply) => sendAsset(params.name, reply));
  app.get("/api/page/history", (_, reply) => reply.headers(HEADERS).send(history.read()));
  app.get<{ Querystring: { search?: unknown } }>("/api/page/queues", async ({ query: { search = "" } }, reply) => {
    void reply.headers(HEADERS);
    if (typeof search !== "string") return reply.code(400).send("give search at most once\n");
    const brokers = gateway.units.filter(({ blueprint }) => blueprint.broker).map(({ runner }) => runner.resource);
    return rankQueues(brokers, search);
  });
}
