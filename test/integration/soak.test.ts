/** Every kind of fault at random, against a real gateway. For a long run, set SOAK_SECONDS and SOAK_SEED. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, ROOT, seeded, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { decodeRequest, pointsOf, unpack } from "../../tools/rig/otlp.js";
import { freePort, launchBrokerscope } from "../../tools/rig/programs.js";
import { capture, withValue } from "../support/captures.js";

const SECONDS = Number(process.env.SOAK_SECONDS ?? 25);
const SEED = Number(process.env.SOAK_SEED ?? 1);
const MAX_RISE = 100;
const DELIVERED = "lavinmq_global_messages_delivered_total";
const PAGE = [200, { "content-type": "text/html" }, "<html>Sign in</html>"];
const ANSWERS = [
  [503],
  [500],
  [404],
  [401],
  [429, { "retry-after": "1" }],
  PAGE,
  "reset",
  "taken, then reset",
  "slow",
  "small",
];

/** Keeps what it takes, in order, and answers as `mode` says. */
async function startBackend(t) {
  const backend = { mode: undefined, points: [], lines: [] };
  backend.url = await serve(t, async (request, response) => {
    const { mode } = backend;
    const body = await buffer(request).catch(() => undefined);
    if (!body || mode === "reset") return request.socket.destroy();
    if (Array.isArray(mode)) return response.writeHead(mode[0], mode[1]).end(mode[2]);
    const { "content-encoding": encoding, "content-type": type } = request.headers;
    const decoded = decodeRequest(unpack(body, encoding), request.url.split("/").at(-1), type.includes("json"));
    if (mode === "small" && pointsOf(decoded).length > 60) return response.writeHead(413).end();
    backend.points.push(
      ...pointsOf(decoded).filter(({ name, ended }) => !ended && /^(serial|broker\.messages\.delivered)$/.test(name)),
    );
    const records = (decoded.resourceLogs ?? []).flatMap(({ scopeLogs }) =>
      scopeLogs.flatMap(({ logRecords }) => logRecords),
    );
    backend.lines.push(...records.map(({ body: text }) => Number(/user-(\d+)/.exec(text.stringValue)[1])));
    if (mode === "slow") await sleep(700);
    return mode === "taken, then reset" ? request.socket.destroy() : response.end();
  });
  return backend;
}

/** A scrape that numbers its replies, and a LavinMQ whose total rises with each reply, or falls as when a queue goes. */
async function startSources(t, random) {
  const sources = { life: 0, lives: [], total: 50_000_000, steps: [], frozen: false };
  const metrics = capture("lavinmq/standalone/metrics.prom");
  const startedMs = Date.now() - 3_600_000;
  let replies = 0;
  sources.url = await serve(t, (request, response) => {
    if (request.url === "/app") return response.end(`serial ${sources.lives.push(sources.life) - 1}\n`);
    const step = sources.frozen || replies++ === 0 ? 0 : random.below(8) === 0 ? -10_000 : 1 + random.below(MAX_RISE);
    sources.total += step;
    sources.steps.push({ step, life: sources.life });
    const uptime = Math.floor((Date.now() - startedMs) / 1000);
    response.end(withValue(withValue(metrics, DELIVERED, sources.total), "lavinmq_uptime", uptime));
  });
  return sources;
}

/** What Prometheus reckons: any fall is a reset to zero. */
const increaseOf = (values) =>
  values.slice(1).reduce((sum, value, at) => sum + (value < values[at] ? value : value - values[at]), 0);
const risesOf = (steps) => steps.reduce((sum, { step }) => sum + Math.max(0, step), 0);

/** A stop may cut off a life's last reply. If that joins a rise to a fall, no program can tell the rise. */
function maskedRises(steps) {
  const runs = [[]];
  steps.forEach((one, at) => {
    runs.at(-1).push(one);
    if (steps[at + 1]?.life === one.life) runs.push([]);
  });
  return risesOf(runs.filter((run) => run.some(({ step }) => step < 0)).flat());
}

const firstArrivals = (points) => [...new Map(points.map((point) => [point.timeMs, point])).values()];

test(`through ${SECONDS} s of faults, all that was committed arrives in order, and no increase is wrong`, async (t) => {
  const random = seeded(SEED);
  const [backend, sources] = [await startBackend(t), await startSources(t, seeded(SEED + 1))];
  const [work, directory] = [temporaryDirectory(t), temporaryDirectory(t)];
  const [logFile, configPath, controlPath] = ["lavinmq.log", "brokerscope.yaml", "control.json"].map((name) =>
    join(work, name),
  );
  const replace = (path, value) => (
    fs.writeFileSync(`${path}.new`, JSON.stringify(value)),
    fs.renameSync(`${path}.new`, path)
  );
  const control = { directory, offsetMs: 0 };
  const steer = (change) => replace(controlPath, Object.assign(control, change));
  const listen = `127.0.0.1:${await freePort()}`;
  const configure = () =>
    replace(configPath, {
      interval: "1s",
      state_dir: directory,
      host: false,
      server: { listen },
      brokers: [{ type: "lavinmq", url: sources.url, families: [], logs: { file: logFile, forward: "all" } }],
      scrapes: [{ name: "app", url: `${sources.url}/app` }],
      exporters: [
        {
          type: "otlp",
          endpoint: backend.url,
          protocol: random.pick(["http/protobuf", "http/json"]),
          compression: random.pick(["gzip", "none"]),
        },
      ],
    });

  const children = [];
  const start = async () => {
    const life = ++sources.life;
    const env = {
      SOAK_CONTROL: controlPath,
      NODE_OPTIONS: `--import ${JSON.stringify(join(ROOT, "test/support/soak/mishaps.js"))}`,
    };
    children.push(launchBrokerscope(t, ["run", "--config", configPath], env));
    await eventually(() => assert.equal(sources.lives.at(-1), life, children.at(-1).output.stderr), 60_000);
  };
  const stop = async (signal) => {
    children.at(-1).kill(signal);
    assert.equal(await children.at(-1).exited, signal === "SIGKILL" ? signal : 0, children.at(-1).output.stderr);
  };
  let [lines, rotations] = [0, 0];
  const log = () => {
    const line = `${new Date().toISOString()}  INFO lmq.amqp.connection_factory[address: "127.0.0.1:1"] Authentication failure for user "user-${lines++}"\n`;
    fs.appendFileSync(logFile, line);
  };
  const usedBytes = () =>
    fs
      .readdirSync(directory, { recursive: true })
      .map((name) => fs.statSync(join(directory, name), { throwIfNoEntry: false }))
      .reduce((sum, stat) => sum + (stat?.isFile() ? stat.size : 0), 0);
  const restart = (signal) => async () => (await stop(signal), log(), start());
  const faults = {
    "backend fails": () => (backend.mode = random.pick(ANSWERS)),
    "backend fails otherwise": () => (backend.mode = random.pick(ANSWERS)),
    "backend works": () => (backend.mode = undefined),
    kill: restart("SIGKILL"),
    stop: restart("SIGTERM"),
    reload: () => (configure(), children.at(-1).kill("SIGHUP")),
    "disk fills or empties": () => steer({ quota: control.quota === undefined ? usedBytes() : undefined }),
    "clock steps": () => steer({ offsetMs: control.offsetMs === 0 ? random.pick([-5000, 5000, 86_400_000]) : 0 }),
    "log rotates"() {
      for (let number = ++rotations; number > 0; number--) {
        fs.renameSync(number > 1 ? `${logFile}.${number - 1}` : logFile, `${logFile}.${number}`);
      }
      log();
    },
  };

  fs.writeFileSync(logFile, "");
  steer({});
  configure();
  await start();
  await eventually(() => assert.ok(backend.points.filter(({ name }) => name === "serial").length > 1));
  const story = [];
  for (
    let deck = [], endMs = Date.now() + SECONDS * 1000;
    Date.now() < endMs || story.length < Object.keys(faults).length;
  ) {
    if (deck.length === 0) deck = random.shuffled(Object.keys(faults));
    story.push(deck.pop());
    await faults[story.at(-1)]();
    for (let count = random.below(4); count > 0; count--) log();
    await sleep(random.below(1800));
  }
  backend.mode = undefined;
  sources.frozen = true;
  steer({ offsetMs: 0, quota: undefined });
  await restart("SIGTERM")();
  const last = sources.lives.length + 2;
  const named = (name) => backend.points.filter((point) => point.name === name);
  await eventually(() => assert.ok(named("serial").at(-1).value >= last && backend.lines.includes(lines - 1)), 60_000);
  await stop("SIGTERM");

  const logged = children.flatMap(({ output }) =>
    output.stderr
      .split("\n")
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line)),
  );
  const serials = [...new Set(named("serial").map(({ value }) => value))];
  const risen = increaseOf(firstArrivals(named("broker.messages.delivered")).map(({ value }) => value));
  const [truth, masked] = [risesOf(sources.steps), maskedRises(sources.steps)];
  t.diagnostic(
    `seed ${SEED}: ${story.length} faults, ${children.length} lives, ${serials.length} collections, ${lines} lines, an increase of ${risen} of ${truth} (${masked} may be masked)`,
  );
  t.diagnostic(
    `repeated: ${named("serial").length - serials.length} collections, ${backend.lines.length - lines} lines; logged: ${[...new Set(logged.flatMap(({ code }) => code ?? []))].join(" ")}`,
  );

  assert.deepEqual(
    logged.filter(({ code }) => /POINTS_DROPPED|LOG_GAP|ROUND_FAILED|UNEXPECTED/.test(code)),
    [],
  );
  // A collection is committed at the latest when the same process asks for the next.
  const committed = [...sources.lives.keys()].filter((serial) => sources.lives[serial] === sources.lives[serial + 1]);
  assert.deepEqual(
    committed.filter((serial) => !serials.includes(serial)),
    [],
  );
  assert.deepEqual(
    serials,
    serials.toSorted((a, b) => a - b),
  );
  assert.deepEqual([...new Set(backend.lines)], [...Array(lines).keys()]);
  assert.ok(risen <= truth && risen >= truth - masked, story.join(", "));
});
