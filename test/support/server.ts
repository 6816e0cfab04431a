import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";
import { startServer } from "../../src/server/server.js";
import { defer, eventually } from "../../tools/rig/basics.js";
import { startGateway } from "./gateway.js";
import { launchBrokerscope } from "../../tools/rig/programs.js";

export const ANY_PORT = { listen: "127.0.0.1:0" };

/** `startGateway` with its server on a free port, and a scrape named `app` that takes pushes. */
export async function startServing(t, { server, scrape, ...settings } = {}) {
  const running = await startGateway(t, {
    scrapes: [{ name: "app", push: true, ...scrape }],
    ...settings,
    server: { ...ANY_PORT, ...server },
  });
  const { url, close } = await startServer(running.gateway, running.gateway.config.server, running.log);
  defer(t, close);
  const push = (body, headers) => ask(`${url}/ingest/app`, { method: "POST", headers, body });
  return { ...running, url, close, push };
}

/** One request on a connection of its own. `body` may be a stream, which is sent until the reply has come. */
export async function ask(url, { body, ...options } = {}) {
  const request = (url.startsWith("https") ? https : http).request(url, { agent: false, ...options });
  if (!request.hasHeader("connection")) request.setHeader("connection", "keep-alive");
  if (body?.pipe) body.pipe(request);
  else request.end(body);
  const [reply] = await once(request, "response");
  request.on("error", () => {});
  const bytes = await buffer(reply);
  body?.destroy?.();
  request.destroy();
  return {
    status: reply.statusCode,
    headers: reply.headers,
    bytes,
    text: String(bytes),
    json: () => JSON.parse(bytes),
  };
}

/** `brokerscope run` as a process, once it is ready. */
export async function runBrokerscope(t, args, env) {
  const child = launchBrokerscope(t, args, env);
  const logs = () => (child.output.stderr.match(/^\{.*\}$/gm) ?? []).map((line) => JSON.parse(line));
  const logged = (pattern) =>
    eventually(() => {
      const found = logs().find(({ msg }) => pattern.test(msg));
      assert.ok(found, `${pattern} is not in: ${child.output.stderr}`);
      return found;
    }, 60_000);
  const { url } = await logged(/^serving /);
  await eventually(async () => assert.equal((await ask(`${url}/readyz`)).status, 200), 60_000);
  return { child, url, logs, logged, status: async () => (await ask(`${url}/api/status`)).json() };
}
