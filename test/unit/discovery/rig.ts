import { createSocket } from "node:dgram";
import { once } from "node:events";
import { defer, serve } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";

/** A gateway with these entries under `discovery`. Nothing is asked of a target until `round`. */
export async function discover(t, discovery, settings = {}, options = {}) {
  const run = await startGateway(t, { ...settings, discovery }, options);
  const found = () => run.gateway.targets.flatMap(({ config }) => config.broker ?? config.scrape ?? []);
  return {
    ...run,
    found,
    urls: () => found().map(({ url }) => url),
    refresh: () => run.gateway.discovery.refresh(),
    /** The code and message of each problem that discovery reports. */
    problems() {
      const problems = [];
      try {
        run.gateway.discovery.source.endpoints[0].collect({ warn: (problem) => problems.push(problem) });
      } catch (error) {
        problems.push(error);
      }
      return problems.map(({ code, message }) => `${code} ${message}`).join("\n");
    },
  };
}

const NXDOMAIN = 3;
const TYPES = { 1: "A", 28: "AAAA", 33: "SRV" };
const words = (...values) => Buffer.from(Uint16Array.from(values).buffer).swap16();
const labels = (name) =>
  Buffer.from(`${name.replace(/\.?([^.]+)/g, (_, part) => String.fromCharCode(part.length) + part)}\0`);
const DATA = {
  A: (address) => Buffer.from(address.split(".").map(Number)),
  AAAA: (groups) => words(...groups),
  SRV: ([name, port]) => Buffer.concat([words(0, 0, port), labels(name)]),
};

/** A DNS server on loopback. It answers from `records` by type, or with the error `code`. With `only`, no other name exists. */
export async function startDns(t) {
  const dns = { records: {}, code: 0 };
  const socket = createSocket("udp4", (query, { port, address }) => {
    const end = query.indexOf(0, 12) + 5;
    const type = query.readUInt16BE(end - 4);
    const code = dns.only && !query.subarray(12, end - 4).equals(labels(dns.only)) ? NXDOMAIN : dns.code;
    const answers = (code ? [] : (dns.records[TYPES[type]] ?? [])).map(DATA[TYPES[type]]);
    const head = words(query.readUInt16BE(0), 0x8180 | code, 1, answers.length, 0, 0);
    const records = answers.flatMap((data) => [words(0xc00c, type, 1, 0, 0, data.length), data]);
    socket.send(Buffer.concat([head, query.subarray(12, end), ...records]), port, address);
  });
  await once(socket.bind(0, "127.0.0.1"), "listening");
  defer(t, () => socket.close());
  return Object.assign(dns, { address: `127.0.0.1:${socket.address().port}` });
}

export function pod(namespace, name, podIP, labels = {}, { phase = "Running", ports = [] } = {}) {
  return {
    metadata: { name, namespace, labels },
    spec: { containers: [{ name: "c", ports }] },
    status: { phase, podIP },
  };
}

/** Stands in for kube-apiserver's list of pods: logins, Roles, selectors with `=`, `!=` and `in`, and pages. */
export async function startKubernetes(t) {
  const api = { pods: [], token: "a-token", forbidden: [], requests: 0 };
  api.url = await serve(t, (request, response) => {
    api.requests++;
    const { pathname, searchParams: query } = new URL(request.url, "http://api");
    const answer = (code, body) =>
      response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
    const fail = (code, message) => answer(code, { kind: "Status", status: "Failure", message, code });
    const path = /^\/api\/v1(?:\/namespaces\/([^/]+))?\/pods$/.exec(pathname);
    if (request.headers.authorization !== `Bearer ${api.token}`) return fail(401, "Unauthorized");
    if (!path) return fail(404, "the server could not find the requested resource");
    const [, namespace] = path;
    if (api.forbidden.includes(namespace)) return fail(403, 'pods is forbidden: User "u" cannot list resource "pods"');
    if (api.expires && query.has("continue")) return fail(410, "The provided continue parameter is too old");
    const wanted = [...(query.get("labelSelector") ?? "").matchAll(/([\w./-]+)(!?=| in )(\(.*?\)|[\w.-]+)/g)];
    const pods = api.pods.filter(
      ({ metadata }) =>
        metadata.namespace === (namespace ?? metadata.namespace) &&
        wanted.every(
          ([, key, sign, values]) => values.match(/[\w.-]+/g).includes(metadata.labels[key]) === (sign !== "!="),
        ),
    );
    const from = Number(query.get("continue"));
    const to = from + Number(query.get("limit"));
    answer(200, {
      kind: "PodList",
      metadata: to < pods.length ? { continue: `${to}` } : {},
      items: pods.slice(from, to),
    });
  });
  return api;
}
