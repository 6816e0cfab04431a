/** Brokers that replay captures. A test changes what they answer through `metrics`, `detailed` and `routes`. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fixture, ROOT, serve } from "../../../../../tools/rig/basics.js";
import { startGateway } from "../../../../support/gateway.js";

export const json = (path) => JSON.parse(fixture(path));

/** A route that never answers. */
export const HANG = () => new Promise(() => {});

/**
 * `routes` maps a path to `{ status, body }`, or to a function of the query and the request body that gives one.
 * `/metrics` fails while `metrics` is undefined.
 */
export async function replay(t, metrics, routes) {
  const broker = { metrics, routes, requests: [], urls: [] };
  broker.url = await serve(t, (request, response) => {
    if (broker.metrics === undefined) response.statusCode = 500;
    broker.urls.push(request.url);
    response.end(request.url.split("?")[0] === "/metrics" ? broker.metrics : (broker.detailed ?? ""));
  });
  broker.apiUrl = await serve(t, async (request, response) => {
    const { pathname: path, searchParams: query } = new URL(request.url, "http://broker");
    const sent = await text(request);
    broker.requests.push({ path, query, sent });
    const route = broker.routes[path] ?? { status: 404, body: {} };
    const { status = 200, body } = typeof route === "function" ? await route(query, sent) : route;
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  broker.asked = (path) => broker.requests.filter((request) => request.path === path).length;
  return broker;
}

/** A gateway beside `broker`. With `management: false` it has no API. */
export function watch(t, type, broker, { management = {}, ...settings } = {}, options = {}) {
  const api = management && { management: { url: broker.apiUrl, username: "monitor", password: "pw", ...management } };
  return startGateway(t, { brokers: [{ type, url: broker.url, ...api, ...settings }] }, options);
}

export function rabbitmqMetrics(scenario) {
  const path = `rabbitmq/${scenario}-metrics.prom`;
  return fixture(existsSync(join(ROOT, "test/fixtures", path)) ? path : `${path}.gz`);
}

/** The recorded replies of a scenario, and those of a user who sees every vhost where the capture has none. */
export function rabbitmqRoutes(scenario) {
  const recorded = Object.entries(json(`rabbitmq/${scenario}.api.json`));
  return {
    "/api/whoami": { body: { name: "monitor", tags: ["monitoring"] } },
    "/api/vhosts": { body: [{ name: "/" }] },
    "/api/queues": { body: [] },
    "/api/queues/%2F": { body: [] },
    "/api/overview": { body: { disable_stats: false } },
    ...Object.fromEntries(recorded.map(([path, reply]) => [path.split("?")[0], reply.error ? HANG : reply])),
  };
}

export const replayRabbitmq = (t, scenario) => replay(t, rabbitmqMetrics(scenario), rabbitmqRoutes(scenario));

export const replayLavinmq = (t, capture = "standalone/metrics.prom", routes = {}) =>
  replay(t, fixture(`lavinmq/${capture}`), { "/api/queues": { body: json("lavinmq/api/queues.json") }, ...routes });

/** `/api/queues` as LavinMQ pages it: cut at 10,000 rows unless a page is asked for. */
export const lavinmqPages = (queues) => (query) => {
  if (query.has("name")) return { body: queues.filter(({ name }) => new RegExp(query.get("name")).test(name)) };
  if (!query.has("page")) return { body: queues.slice(0, 10_000) };
  const [page, size] = [Number(query.get("page")), Number(query.get("page_size"))];
  return { body: { items: queues.slice((page - 1) * size, page * size), page, total_count: queues.length } };
};

/** The series of a metric as an object, from the value of one label to that of another, or to the point's value. */
export function by(points, name, key, label) {
  return Object.fromEntries(points.find(name).map(({ labels, value }) => [labels[key], label ? labels[label] : value]));
}

/** What only the checks see of the first broker. */
export const resourceOf = ({ gateway }) => gateway.targets[0].runner.resource;

/** Asks the first broker for the culprits of each inquiry, given as `[suspicion, labels]`. */
export function culpritsOf({ gateway }, ...inquiries) {
  const source = gateway.targets[0].runner.sources.find(({ culprits }) => culprits);
  const asked = inquiries.map(([suspicion, labels = {}]) => ({ suspicion, labels }));
  return source.culprits(asked, new AbortController().signal);
}

/** Lets the uptime in a replayed `/metrics` run with the gateway's clock, or each round would look like a restart. */
export function age(broker, seconds = 15) {
  const uptime = /(?<=^(?:lavinmq_uptime|rabbitmq_erlang_uptime_seconds) ).*/m;
  broker.metrics = String(broker.metrics).replace(uptime, (before) => Number(before) + seconds);
}
