import assert from "node:assert/strict";
import { startServer } from "../../../src/server/server.js";
import { defer, eventually, fakeClock, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../tools/simulators/lavinmq.js";
import { startGateway } from "../../support/gateway.js";
import { ANY_PORT, ask } from "../../support/server.js";

export const MINUTE = 60_000;
export const AT_ONCE = { QueueWithoutConsumers: { for: "0s" }, QueueStuck: false };

/** A gateway with its server. `step` plays a round, and waits until every notifier has sent what it will. */
export async function startOnCall(t, given, clock = fakeClock()) {
  const settings = { interval: "15s", checks: AT_ONCE, state_dir: temporaryDirectory(t), server: ANY_PORT, ...given };
  const running = await startGateway(t, settings, { exporter: false, clock });
  const { gateway } = running;
  const server = await startServer(gateway, gateway.config.server, running.log);
  defer(t, server.close);
  const awaitsCulprits = (source) => source.alerts.listed().some((alert) => alert.awaitsCulprits);
  const settled = () =>
    eventually(() =>
      assert.ok(
        !gateway.alerting.brokers.some(awaitsCulprits) &&
          gateway.status().notifiers.every(({ waiting }) => waiting === 0),
      ),
    );
  return {
    ...running,
    settings,
    server,
    url: server.url,
    settled,
    get: (path) => ask(server.url + path),
    change: (changes) => running.reconfigure(Object.assign(settings, changes)),
    async step(elapsedMs) {
      await running.round(elapsedMs);
      await settled();
    },
  };
}

/** The same beside one LavinMQ, whose queues hold messages. Taking a queue's consumers away makes a check fire. */
export async function watchQueues(t, names, given = {}) {
  const clock = fakeClock();
  const queues = names.map((name) => ({ name, ready: 5 }));
  const node = await startLavinmqSimulator(t, { name: "mq-1", queues, now: clock.now, startedMs: clock.now() - 1e7 });
  const running = await startOnCall(t, { brokers: [{ ...node.config, management: undefined }], ...given }, clock);
  const setConsumers = (consumers, some = names) => {
    for (const queue of node.traffic.queues) if (some.includes(queue.name)) queue.consumers = consumers;
  };
  return {
    ...running,
    node,
    abandon: (some) => setConsumers(0, some),
    serveAgain: (some) => setConsumers(1, some),
    async restart(changes) {
      await running.stop();
      return startOnCall(t, { ...running.settings, ...changes }, clock);
    },
  };
}
