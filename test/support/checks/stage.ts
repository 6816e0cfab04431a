/**
 * Plays scenes before a real gateway, and compares its verdicts with those of `doctor` and of the generated rules.
 *
 * A scene has a `title`, `perform(t, site)`, and `fires`: by check, the `labels` of its subject, and patterns for its
 * `summary` and for the `culprit` that it must name. `isInhibited` marks a check that is listed under another.
 */
import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { allChecks, checkNamed } from "../../../src/checks/table.js";
import { examine } from "../../../src/cli/doctor/examine.js";
import { parseConfig } from "../../../src/config/load.js";
import { renderMetrics } from "../../../src/server/exposition/render.js";
import { systemClock } from "../../../src/runtime/clock.js";
import { startServer } from "../../../src/server/server.js";
import { defer, eventually, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startGateway } from "../gateway.js";
import { ANY_PORT } from "../server.js";
import { assertPromtoolPasses, inputSeries, rulesOf } from "./promtool.js";

const TIMEOUT_MS = 120_000;
const DOCTOR_TIMING = { intervalMs: 300, deadlineMs: 30_000 };
/** Longer than any duration below. */
const CALM_ROUNDS = 15;

/** The checks that would take minutes, made to take seconds. The machine that runs the test may be short of disk. */
export function quickChecks(more = {}) {
  const quick = allChecks.filter(
    ({ forMs, fluctuates, name }) => forMs > 0 && !fluctuates && name !== "FlowControlLasting",
  );
  const own = { QueueStuck: { threshold: "5s" }, DiskLow: { threshold: "1MiB" }, DataDiskSlow: false, ...more };
  const checks = Object.fromEntries(quick.map(({ name }) => [name, { for: "2s" }]));
  for (const [name, settings] of Object.entries(own)) checks[name] = settings && { ...checks[name], ...settings };
  return checks;
}

/** A gateway that collects every second, and keeps what it has shown. */
export async function openStage(t, brokers, checks = quickChecks()) {
  const settings = { interval: "1s", brokers, checks };
  const { gateway, log } = await startGateway(
    t,
    { ...settings, server: ANY_PORT },
    { clock: systemClock, exporter: false },
  );
  const server = await startServer(gateway, gateway.config.server, log);
  defer(t, server.close);
  const [running, absent] = [server.url, await serve(t, (_, response) => response.end("{}"))];

  const results = () =>
    gateway.status().resources.flatMap(({ key, checks }) => checks.map((each) => ({ key, ...each })));
  const firing = () => results().filter(({ state }) => state === "firing");
  const rounds = [];
  gateway.onRound((targets) => {
    if (!targets.some(({ config }) => config.kind === "gateway")) return;
    const page = buffer(renderMetrics(gateway.targets.map(({ runner }) => runner.resource)));
    rounds.push({ firing: firing(), page: page.then((bytes) => String(bytes).replace(/^(?!broker).*\n/gm, "")) });
  });
  await gateway.start();

  const doctor = (url) => {
    const config = {
      ...settings,
      host: false,
      state_dir: temporaryDirectory(t),
      server: { listen: new URL(url).host },
    };
    return examine(parseConfig(config), { timing: DOCTOR_TIMING });
  };
  const waitRounds = async (count) => {
    const last = rounds.length + count;
    while (rounds.length < last) await sleep(200);
  };
  /** @param expectations Pairs of a query and its value after the rounds since `from`. */
  async function assertRules(from, expectations) {
    const pages = await Promise.all(rounds.slice(from).map(({ page }) => page));
    const eval_time = `${pages.length - 1}s`;
    const promql_expr_test = expectations.map(([expr, value]) => ({
      expr,
      eval_time,
      exp_samples: [{ labels: "{}", value }],
    }));
    const story = { interval: "1s", input_series: inputSeries(pages), promql_expr_test };
    await assertPromtoolPasses(t, rulesOf(t, { checks }), story, { evaluation_interval: "1s" });
  }

  function assertNeverCritical() {
    const critical = rounds.flatMap((round) => round.firing.filter(({ severity }) => severity === "critical"));
    assert.deepEqual(critical, []);
  }

  return {
    rounds,
    assertNeverCritical,
    waitRounds,

    /** Waits until every check of these scenes fires for its subject in all three places. */
    async assertFires(scenes) {
      const expected = scenes.flatMap(({ fires }) => Object.entries(fires));
      const assertAmong = (found, where, wanted = expected) => {
        for (const [alert, { labels = {}, summary = /./, culprit }] of wanted) {
          const isIt = (each) =>
            each.alert === alert &&
            Object.entries(labels).every(([name, value]) => each.labels[name] === value) &&
            summary.test(each.summary) &&
            (!culprit || each.culprits?.some(({ name }) => culprit.test(name)));
          assert.ok(
            found.some(isIt),
            `${where} lacks ${alert}: ${JSON.stringify(where === "gateway" ? results().filter((each) => each.alert === alert) : found)}`,
          );
        }
      };
      await eventually(() => assertAmong(firing(), "gateway"), TIMEOUT_MS);

      for (const [where, url, wanted] of [
        ["doctor", running, expected],
        [
          "doctor alone",
          absent,
          expected.filter(([alert, { needsHistory }]) => checkNamed(alert).atOnce && !needsHistory),
        ],
      ]) {
        await eventually(async () => {
          const { checks: found, findings } = await doctor(url);
          assertAmong(found, where, wanted);
          for (const [alert, { isInhibited }] of wanted) {
            const level = isInhibited ? "notice" : checkNamed(alert).severity;
            assert.equal(findings.find(({ name }) => name === alert)?.level, level, alert);
          }
        }, TIMEOUT_MS / 4);
      }

      const queries = expected.map(([alertname, { labels }]) => {
        const matchers = Object.entries({ alertname, alertstate: "firing", ...labels });
        return [`count(ALERTS{${matchers.map(([name, value]) => `${name}="${value}"`)}}) > bool 0`, 1];
      });
      await eventually(() => assertRules(0, queries), TIMEOUT_MS / 8);
    },

    /** Nothing critical has fired, and in the end nothing at all does, in any of the three places. */
    async assertCalm(forRounds = CALM_ROUNDS) {
      const quiet = () => rounds.slice(-forRounds).flatMap((round) => round.firing.map(({ summary }) => summary));
      await waitRounds(forRounds);
      await eventually(() => assert.deepEqual(quiet(), []), TIMEOUT_MS / 2);
      await assertRules(-forRounds, [['count(ALERTS{alertstate="firing"}) or vector(0)', 0]]);
      assertNeverCritical();
      await eventually(async () => {
        const { findings } = await doctor(running);
        assert.deepEqual(
          findings.filter(({ level }) => level !== "notice"),
          [],
        );
      }, TIMEOUT_MS / 4);
    },
  };
}

/** Performs the scenes of an act together, before a gateway of their own. Without `fires`, they are healthy ones. */
export async function playAct(t, { scenes, checks, before, after, watched, calmRounds }, site) {
  if (before) await before(t, site);
  const stage = await openStage(t, site.brokers.slice(0, watched), checks);
  await stage.waitRounds(1);
  for (const scene of scenes) await scene.perform?.(t, site, stage);
  const incidents = scenes.filter(({ fires }) => fires);
  await (incidents.length > 0 ? stage.assertFires(incidents) : stage.assertCalm(calmRounds));
  if (after) await after(t, site, stage);
}

export function titleOf({ scenes }) {
  return scenes.map(({ title }) => title).join("; ");
}

/** Calls `step` again and again until the test ends. Clients are cut off at the end, so what it throws then is ignored. */
export function repeat(t, everyMs, step) {
  let isOver = false;
  const done = (async () => {
    while (!isOver) await Promise.all([step(), sleep(everyMs)]);
  })().catch((error) => assert.ok(isOver, error));
  defer(t, async () => {
    isOver = true;
    await Promise.race([done, sleep(1000)]);
  });
}
