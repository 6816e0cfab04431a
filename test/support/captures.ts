/** A LavinMQ or RabbitMQ that answers with recorded replies. */
import { pino } from "pino";
import { readJournal } from "../../src/runtime/state/journal.js";
import { StateStore } from "../../src/runtime/state/saved-state.js";
import { fixture, serve } from "../../tools/rig/basics.js";
import { startGateway } from "./gateway.js";

/** A capture under test/fixtures, as text. */
export function capture(path) {
  return String(fixture(path));
}

/** The text with another value on the first line of a series, which is given by its name and labels. */
export function withValue(text, series, value) {
  const start = text.indexOf(`\n${series} `);
  if (start < 0) throw new Error(`no line for ${series}`);
  return `${text.slice(0, start)}\n${series} ${value}${text.slice(text.indexOf("\n", start + 1))}`;
}

/**
 * Set `metrics`, `detailed` (a text, or a function of the query) and `queues` (the rows of `/api/queues`) on the result
 * to change what it answers, and `closed` to make it reset connections. `requests` lists the urls it was asked for.
 */
export async function replayBroker(t, replies) {
  const broker = { headers: {}, detailed: "", requests: [], ...replies };
  broker.url = await serve(t, (request, response) => {
    if (broker.closed) return void request.socket.destroy();
    broker.requests.push(request.url);
    const { pathname, searchParams } = new URL(request.url, broker.url);
    const answer = {
      "/metrics": broker.metrics,
      "/metrics/detailed": broker.detailed,
      "/api/queues": broker.queues && JSON.stringify(broker.queues),
    }[pathname];
    const type = pathname.startsWith("/api/") ? "application/json" : "text/plain";
    response.writeHead(answer === undefined ? 404 : 200, { "content-type": type, ...broker.headers });
    response.end(typeof answer === "function" ? answer(searchParams) : answer);
  });
  return broker;
}

/** A gateway beside a replayed broker. `config` adds to the broker's settings, and `settings` to the gateway's. */
export async function watchReplay(t, type, replies, { config = {}, settings = {}, ...options } = {}) {
  const broker = await replayBroker(t, replies);
  const brokers = [{ type, url: broker.url, ...(typeof config === "function" ? config(broker) : config) }];
  const start = (more) => startGateway(t, { interval: "1s", brokers, ...settings }, { ...options, ...more });
  return { broker, start, ...(await start()) };
}

/** Replaces a saved document of the only broker of a gateway that has stopped. */
export async function rewriteDocument(stateDir, name, change) {
  const [key, json] = [...readJournal(stateDir).documents].find(([path]) => path.endsWith(`/${name}`));
  const store = new StateStore(stateDir, pino({ level: "silent" }), false);
  store.folder(key.slice(0, -name.length - 1)).save(name, change(JSON.parse(json)));
  await store.close();
}
