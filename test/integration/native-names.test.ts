import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../src/runtime/clock.js";
import { eventually } from "../../tools/rig/basics.js";
import { startVictoriaMetrics } from "../../tools/rig/programs.js";
import { capture, replayBroker } from "../support/captures.js";
import { startGateway } from "../support/gateway.js";

const NODES = {
  "mq-1": "4.3.6-cluster-healthy-node1-metrics.prom.gz",
  "mq-2": "4.3.6-cluster-alarm-on-node3-node3-metrics.prom.gz",
};
/** Counters that this release of RabbitMQ no longer keeps. */
const LEFT_OUT = "rabbitmq_(io|msg_store|queue_index|schema_db)_.*";
const JOINED = "* on(instance, job) group_left(rabbitmq_cluster, rabbitmq_node) rabbitmq_identity_info";

test("with native naming, VictoriaMetrics answers over OTLP as it does on a scrape of RabbitMQ", async (t) => {
  const [scraped, pushed] = await Promise.all([startVictoriaMetrics(t), startVictoriaMetrics(t)]);
  const brokers = [];
  for (const [node, file] of Object.entries(NODES)) {
    const body = capture(`rabbitmq/${file}`);
    const labels = `extra_label=job=rabbitmq&extra_label=instance=${node}`;
    await fetch(`${scraped.url}/api/v1/import/prometheus?${labels}`, { method: "POST", body });
    brokers.push({ type: "rabbitmq", node, families: [], url: (await replayBroker(t, { metrics: body })).url });
  }
  const exporters = [{ type: "otlp", endpoint: pushed.otlpEndpoint }];
  const clock = systemClock;
  await (await startGateway(t, { naming: "native", brokers, exporters }, { clock })).round();

  const answers = async (database, query) => (await database.query(query)).map((row) => JSON.stringify(row)).sort();
  for (const query of [
    `count by (__name__, job, instance) ({__name__=~"(rabbitmq|erlang)_.*", __name__!~"${LEFT_OUT}"})`,
    `sum by (rabbitmq_node) (rabbitmq_process_resident_memory_bytes ${JOINED})`,
    `sum by (rabbitmq_node) (rabbitmq_global_messages_received_total ${JOINED})`,
    'sum by (__name__, instance) ({__name__=~"rabbitmq_raft_term.*"})',
  ]) {
    await eventually(async () => {
      await Promise.all([scraped.flush(), pushed.flush()]);
      const expected = await answers(scraped, query);
      assert.ok(expected.length > 0, query);
      assert.deepEqual(await answers(pushed, query), expected);
    });
  }
});
