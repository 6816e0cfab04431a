/** `npm run demo [-- HOST:PORT]`: the real gateway, watching simulated brokers that play a few incidents. */
import { once } from "node:events";
import { systemClock } from "../../src/runtime/clock.js";
import { createLogger } from "../../src/runtime/log.js";
import { toProblem } from "../../src/model/errors.js";
import { queueLink } from "../../src/model/page-links.js";
import { parseConfig } from "../../src/config/load.js";
import { Gateway } from "../../src/gateway/gateway.js";
import { startServer } from "../../src/server/server.js";
import { defer, serve, temporaryDirectory, type Scope } from "../rig/basics.js";
import { startFleet } from "./fleet.js";
import { MAIL_QUEUE } from "./mail-service.js";
import { LOOP_SECONDS, QUICK_CHECKS, storyOf } from "./story.js";

const TICK_MS = 100;
/**
 * At start-up the demo fast-forwards through one quiet minute and one full cycle of its scripted faults, on a clock
 * that starts in the past. The status page therefore has charts, changes and incidents as soon as it opens.
 */
const PROLOGUE = { ms: (60 + LOOP_SECONDS) * 1000, stepSeconds: 4 };

async function startDemo(scope: Scope, listen: string): Promise<string> {
  let behindMs = PROLOGUE.ms;
  const clock = {
    ...systemClock,
    now: () => Date.now() - behindMs,
    monotonic: () => performance.now() + PROLOGUE.ms - behindMs,
  };
  const fleet = await startFleet(scope, clock.now);
  const backend = await serve(scope, (request, response) => request.resume().on("end", () => response.end()));
  const config = parseConfig({
    ...fleet.config,
    interval: "2s",
    state_dir: temporaryDirectory(scope),
    server: { listen },
    checks: QUICK_CHECKS,
    exporters: [{ type: "otlp", endpoint: backend }],
  });
  // The gateway's log is silenced, because it would drown out the lines that the demo prints. The status page shows the
  // same failures.
  const log = createLogger("silent");
  const gateway = await Gateway.create(config, { log, clock });
  defer(scope, () => gateway.stop());
  const server = await startServer(gateway, config.server, log);
  defer(scope, () => server.close());

  const advance = storyOf(fleet, (text) => {
    if (behindMs === 0) console.log(`${new Date().toLocaleTimeString("en-GB")}  ${text}`);
  });
  while (behindMs > 0) {
    (behindMs > LOOP_SECONDS * 1000 ? fleet.advance : advance)(PROLOGUE.stepSeconds);
    behindMs -= PROLOGUE.stepSeconds * 1000;
    await gateway.collect();
  }
  let lastMs = performance.now();
  const timer = setInterval(() => {
    const nowMs = performance.now();
    advance((nowMs - lastMs) / 1000);
    lastMs = nowMs;
  }, TICK_MS);
  defer(scope, () => clearInterval(timer));
  await gateway.start();
  return server.url;
}

const stopping = new AbortController();
const stopped = once(stopping.signal, "abort");
// Under npm, Ctrl-C arrives twice: from the terminal, and passed on by npm.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stopping.abort());

// The simulators are written for tests, so they register their clean-up through a test context's `after`.
const cleanups: (() => unknown)[] = [];
try {
  const url = await startDemo({ after: (cleanup) => cleanups.push(cleanup) }, process.argv[2] ?? "127.0.0.1:0");
  console.log(`The status page is at ${url}/ and the metrics are at ${url}/metrics`);
  console.log("A LavinMQ cluster, a RabbitMQ node, a Solace pair and their host are simulated. All is well, for now.");
  console.log(`Watch a queue fall behind at ${queueLink(url, { vhost: "/", name: MAIL_QUEUE })}`);
  console.log(`The story repeats every ${LOOP_SECONDS} seconds. Ctrl-C ends it.\n`);
  await stopped;
} catch (error) {
  console.error(`The demo cannot start: ${toProblem(error).message}`);
  process.exitCode = 1;
} finally {
  for (const cleanup of cleanups) await cleanup();
}
