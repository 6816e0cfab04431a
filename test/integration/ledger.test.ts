import { describe, test } from "node:test";
import { FURTHER_SCENES } from "../support/checks/ledger-scenes-further.js";
import { REPORTED_SCENES } from "../support/checks/ledger-scenes.js";
import { playScenes } from "../support/checks/ledger-stage.js";
import { addMonitor } from "../support/rabbitmq-clients.js";
import { startCluster } from "../support/rabbitmq.js";

const SITES = [
  { title: "RabbitMQ 3.10", version: 3, size: 1 },
  { title: "RabbitMQ 4", version: 4, size: 1 },
  { title: "a cluster of RabbitMQ 4", version: 4, size: 2 },
];

// The scenes mostly wait, so the brokers run side by side.
describe("the ledger", { concurrency: true }, () => {
  for (const { title, version, size } of SITES) {
    test(`on ${title}`, { concurrency: true }, async (t) => {
      // This is the broker's default, which the rig would shorten.
      const nodes = await startCluster(t, { version, size, settings: { collect_statistics_interval: 5000 } });
      const login = await addMonitor(nodes[0]);
      await playScenes(t, nodes, login, [...REPORTED_SCENES, ...FURTHER_SCENES]);
    });
  }
});
