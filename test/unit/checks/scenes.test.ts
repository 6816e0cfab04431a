import assert from "node:assert/strict";
import { test } from "node:test";
import { allChecks } from "../../../src/checks/table.js";
import { ACTS } from "../../support/checks/lavinmq-scenes.js";
import { ALONE, CLUSTER } from "../../support/checks/rabbitmq-scenes.js";

const TREND = "its trend takes from 15 minutes to an hour to show, so only its timeline plays it";
const SHARED = "no capture shows it, and the scene on RabbitMQ reads the same series";

const LEDGER_CHECKS = [
  ...["QueueLate", "QueueWillFill", "QueueSilent", "QueueRefusing", "MessagesExpiring", "DeadLettering"],
  ...["ConsumerStuck", "ClientLeaking", "LoginsFailing", "LimitHigh", "LimitReached"],
];

/** Why a check has no scene: by kind, or by check, or by check and kind. Each still has its timeline. */
const REASONS = {
  solace: "no Solace broker runs in the tests",
  host: "a test cannot starve the machine that runs it",
  gateway: "it judges the gateway, whose faults the tests of delivery, notifications and peers stage",
  DiskWillFill: TREND,
  HeapGrowing: TREND,
  QueueGrowing: TREND,
  QueueFallingBehind: TREND,
  UnackedGrowing: TREND,
  FlowControlLasting: TREND,
  ...Object.fromEntries(LEDGER_CHECKS.map((name) => [name, "its scenes are those of the ledger's own tests"])),
  NodeInMaintenance: "test/integration/maintenance.test.ts drains real nodes",
  EtcdAlarm: "it needs an etcd that has run out of space",
  DataDiskSlow: "it needs a slow block device",
  "BrokerRestarting on lavinmq": SHARED,
  "CertificateExpiring on lavinmq": SHARED,
  "ClientPortClosed on lavinmq": SHARED,
  "RetriesExhausted on lavinmq": SHARED,
  "UnroutableMessages on lavinmq": SHARED,
};

const staged = Object.entries({ lavinmq: ACTS, rabbitmq: [...ALONE, ...CLUSTER] }).flatMap(([kind, acts]) =>
  acts.flatMap(({ scenes }) =>
    scenes.flatMap(({ fires = {} }) => Object.keys(fires).map((name) => `${name} on ${kind}`)),
  ),
);
const cases = allChecks.flatMap(({ name, kinds }) => kinds.map((kind) => [`${name} on ${kind}`, name, kind]));

test("every check has a scene on each kind that it judges, or a reason why not", () => {
  const lacking = cases.filter((keys) => !staged.includes(keys[0]) && !keys.some((key) => REASONS[key]));
  assert.deepEqual(
    lacking.map(([key]) => key),
    [],
  );
});

test("no reason is left over", () => {
  const unstaged = cases.filter(([key]) => !staged.includes(key)).flat();
  assert.deepEqual(
    Object.keys(REASONS).filter((key) => !unstaged.includes(key)),
    [],
  );
});
