/** What the gateway's requests cost a real RabbitMQ, in the broker's own CPU time. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";
import { defer, type Scope } from "../tools/rig/basics.js";
import { startRabbitmq, type RabbitmqNode } from "../tools/rig/rabbitmq.js";
import { cpuMs, scoped, startGateway } from "./rig.js";
import { figure, table, whole } from "./table.js";

const QUEUES = 10_000;
const CONNECTIONS = 1000;
/**
 * How long the broker is measured, from the gateway's start. In this time each long list is requested as often as in
 * steady operation.
 */
const WATCHED_MS = 235_000;
const ALONE_MS = 60_000;
const SETTLE_MS = 20_000;

/** Exclusive queues are quick to declare, and cost the same to list. Each connection consumes from one of them. */
async function populate(t: Scope, { amqpUrl }: RabbitmqNode): Promise<void> {
  for (let number = 0; number < CONNECTIONS; number++) {
    const connection = await amqp.connect(amqpUrl, {
      noDelay: true,
      clientProperties: { connection_name: `worker-${number}` },
    });
    connection.on("error", () => {});
    defer(t, () => void connection.close().catch(() => {}));
    const channel = await connection.createChannel();
    const names = Array.from({ length: QUEUES / CONNECTIONS }, (_, index) => `orders.${number}.${index}`);
    await Promise.all(names.map((name) => channel.assertQueue(name, { exclusive: true })));
    await channel.consume(names[0]!, () => {}, { noAck: true });
  }
}

/** The broker's CPU use during the window, in percent of one core. */
async function load(node: RabbitmqNode, windowMs: number): Promise<number> {
  const [beforeMs, startedMs] = [cpuMs(node), performance.now()];
  await sleep(windowMs);
  return (100 * (cpuMs(node) - beforeMs)) / (performance.now() - startedMs);
}

/** The broker is measured alone, then beside a gateway with default settings and `management`, then alone again. */
export function brokerCost(): Promise<string> {
  return scoped(async (t) => {
    const node = await startRabbitmq(t, { settings: { collect_statistics_interval: 5000 } });
    await populate(t, node);
    await sleep(SETTLE_MS);
    const before = await load(node, ALONE_MS);
    const watched = await scoped(async (inner) => {
      const brokers = [{ type: "rabbitmq", url: node.metricsUrl, management: node.management }];
      const [percent, gateway] = await Promise.all([
        load(node, WATCHED_MS),
        startGateway(inner, { host: false, brokers }),
      ]);
      const { endpoints } = (await gateway.status()).resources[0]!;
      assert.deepEqual(
        endpoints.filter(({ failures }) => failures > 0),
        [],
      );
      assert.ok(endpoints.find(({ name }) => name === "detailed")!.series > QUEUES);
      return percent;
    });
    const after = await load(node, ALONE_MS);
    return table(
      [`RabbitMQ with ${whole(QUEUES)} queues and ${whole(CONNECTIONS)} connections`, "Its CPU, % of a core"],
      [
        ["Alone, before and after", `${figure(before)}, ${figure(after)}`],
        ["Beside the gateway", figure(watched)],
        ["The gateway's share", figure(watched - (before + after) / 2)],
      ],
    );
  });
}
