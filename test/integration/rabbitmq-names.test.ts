import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../src/runtime/clock.js";
import { eventually } from "../../tools/rig/basics.js";
import { startGateway } from "../support/gateway.js";
import { startRabbitmq } from "../support/rabbitmq.js";

const SPILLING_VHOST = 'v",queue="plain"} 99\nrabbitmq_detailed_queue_messages{vhost="/';
const QUEUES = [
  { vhost: "/", name: "plain", type: "classic" },
  { vhost: "/", name: 'say "hi" \\', type: "quorum" },
  { vhost: "/", name: 'a",queue="b', type: "classic" },
  { vhost: SPILLING_VHOST, name: "plain", type: "quorum" },
];
const pathOf = ({ vhost, name }) => `/api/queues/${encodeURIComponent(vhost)}/${encodeURIComponent(name)}`;

for (const version of [3, 4]) {
  for (const perObject of [false, true]) {
    test(`odd names come and go on RabbitMQ ${version}${perObject ? " in per-object mode" : ""}`, async (t) => {
      const settings = { "prometheus.return_per_object_metrics": perObject, collect_statistics_interval: 500 };
      const node = await startRabbitmq(t, { version, settings });
      const brokers = [{ type: "rabbitmq", url: node.metricsUrl, management: node.management }];
      const { round, endpoint } = await startGateway(t, { brokers }, { clock: systemClock });
      assert.equal((await round()).value("broker.messages.ready", { "broker.role": "standalone" }), 0);

      const misled = await startGateway(t, { brokers: [{ type: "rabbitmq", url: node.managementUrl }] });
      await misled.round();
      assert.equal(misled.endpoint("metrics").error.code, "MANAGEMENT_PORT");

      await node.api("PUT", `/api/vhosts/${encodeURIComponent(SPILLING_VHOST)}`, {});
      for (const [index, queue] of QUEUES.entries()) {
        await node.api("PUT", pathOf(queue), { durable: true, arguments: { "x-queue-type": queue.type } });
        const message = { routing_key: queue.name, payload: "x", payload_encoding: "string", properties: {} };
        for (let count = 0; count <= index; count++) {
          await node.api("POST", `/api/exchanges/${encodeURIComponent(queue.vhost)}/amq.default/publish`, message);
        }
      }
      await eventually(async () => {
        const points = await round();
        assert.equal(points.find("broker.queue.depth").length, QUEUES.length);
        for (const [index, { vhost, name }] of QUEUES.entries()) {
          assert.equal(points.value("broker.queue.depth", { vhost, queue: name }), index + 1, name);
        }
        assert.equal(points.value("broker.messages.ready", { "broker.role": "standalone" }), 10);
        assert.equal(points.value("broker.queues.hosted", { membership: "leader" }), QUEUES.length);
      }, 90_000);

      for (const queue of QUEUES) await node.api("DELETE", pathOf(queue));
      await eventually(async () => assert.equal((await round()).value("broker.messages.ready"), 0), 90_000);
      for (const name of ["metrics", "detailed"]) assert.equal(endpoint(name).lastFailure, undefined, name);
    });
  }
}
