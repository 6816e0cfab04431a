import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { tally } from "./arrivals.js";
import {
  cpuMs,
  peakRssMib,
  scoped,
  sourceConfig,
  startBackend,
  startBroker,
  startGateway,
  startVmagent,
} from "./rig.js";

/** Renders the rounds of a workload ahead, so that each collector gets the same bytes. Long runs repeat `distinct` of them. */
export function prepare(workload, { warm = 6, measured = 20, distinct = warm + measured, interval = "1s" } = {}) {
  const bodies = Array.from({ length: distinct }, () => workload.next());
  return {
    workload,
    warm,
    measured,
    interval,
    rounds: Array.from({ length: warm + measured }, (_, index) => bodies[index % distinct]),
  };
}

/**
 * Runs one collector from scrape to compressed push. CPU is that of the whole process, from the first measured
 * request to the request after the last. Fails unless every round's points arrived.
 */
export function steadyState({ workload, warm, measured, interval, rounds }, options = {}) {
  const { peer = false, settings = {}, broker = {}, exporter = {}, node, whileRunning } = options;
  return scoped(async (t) => {
    const cpuAt = [];
    let finish;
    const finished = new Promise((resolve) => (finish = resolve));
    const backend = await startBackend(t);
    const url = await startBroker(t, workload, rounds, (index) => {
      if (index <= rounds.length) cpuAt[index] ??= cpuMs(collector.child);
      if (index === rounds.length) finish();
    });
    const exporters = [{ type: "otlp", endpoint: backend.url, ...exporter }];
    const collector = await (peer
      ? startVmagent(t, workload, url, backend.url, interval)
      : startGateway(t, { interval, exporters, ...sourceConfig(workload, url, broker), ...settings }, node));
    const died = collector.child.exited.then(() => new Error(`the collector exited: ${collector.child.output.stderr}`));
    const [extra, error] = await Promise.all([
      whileRunning?.(collector, Promise.race([finished, died])),
      Promise.race([finished, died]),
    ]);
    if (error) throw error;
    const rssMib = peakRssMib(collector.child);

    // vmagent sends what is left of a scrape within a second.
    await (peer ? sleep(2500) : collector.settled());
    const totals = tally(backend.requests, node);
    const depth = workload.depthNames.map((name) => totals.get(name)).find(Boolean);
    assert.equal(
      depth?.sum ?? 0,
      rounds.reduce((sum, round) => sum + round.depth, 0),
      "the depths of every round arrived",
    );
    const points = [...totals.values()].reduce((sum, total) => sum + total.points, 0) / rounds.length;
    if (options.leastPoints)
      assert.ok(points >= options.leastPoints, `${points} points a round arrived, not ${options.leastPoints}`);
    return {
      cpuMs: (cpuAt[rounds.length] - cpuAt[warm]) / measured,
      firstCpuMs: cpuAt[1] - cpuAt[0],
      rssMib,
      bytes: backend.requests.reduce((sum, { body }) => sum + body.length, 0) / rounds.length,
      points,
      extra,
    };
  });
}
