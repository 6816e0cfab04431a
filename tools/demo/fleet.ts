/** The simulated brokers of the demo, their host, and the traffic that they carry. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { temporaryDirectory, type Scope } from "../rig/basics.js";
import { simulateHost } from "../simulators/host.js";
import { startLavinmqSimulator, type LavinmqSimulator } from "../simulators/lavinmq.js";
import { startRabbitmqSimulator } from "../simulators/rabbitmq.js";
import { Traffic, type SimulatedQueue } from "../simulators/broker.js";
import { client, queue as solaceQueue, startSolace, vpn } from "../simulators/solace/simulator.js";
import type { State } from "../simulators/solace/state.js";

/** `perSecond` is what publishers send. Each consumer can take `CONSUMER_PER_SECOND`. */
const ORDERS = [
  { vhost: "shop", name: "orders.fulfilment", perSecond: 420, consumers: 6, unacked: 60 },
  { vhost: "shop", name: "orders.payment", perSecond: 180, consumers: 2, unacked: 20, ready: 140 },
  { vhost: "shop", name: "stock.updates", perSecond: 90, consumers: 1, unacked: 8 },
];
const MAIL = [
  { name: "mail.outbound", perSecond: 40, consumers: 1, unacked: 10, ready: 320 },
  { name: "mail.bounces", perSecond: 6, consumers: 1, unacked: 1 },
];
const TRADES = [
  { vhost: "markets", name: "trades.settlement", perSecond: 900, consumers: 8, unacked: 75, ready: 500 },
  { vhost: "markets", name: "prices.audit", perSecond: 300, consumers: 3, unacked: 30 },
];
const QUEUES = [...ORDERS, ...MAIL, ...TRADES];
const TRADERS = ["pricing", "settlement", "audit"].map((name) => client(name, { vpn: "markets" }));
const CONSUMER_PER_SECOND = 120;
const MESSAGE_BYTES = 600;

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

/** Runs until `scope` ends. `config` has the `brokers` and the `host` of a gateway that watches it all. */
export async function startFleet(scope: Scope, now = Date.now) {
  const host = simulateHost(scope);
  const logs = temporaryDirectory(scope);
  const [orders, mail, trades] = [new Traffic(ORDERS), new Traffic(MAIL), new Traffic(TRADES)];
  const lavinmq = [
    await startLavinmqSimulator(scope, { name: "lavinmq-1", now, traffic: orders, followers: [{ id: "9pc50i" }] }),
    await startLavinmqSimulator(scope, { name: "lavinmq-2", now, traffic: orders, leading: false }),
  ];
  const rabbitmq = await startRabbitmqSimulator(scope, { now, traffic: mail });
  const solace = [
    await startSolace(scope, { record: false, role: "active", vpns: [vpn("markets")] }),
    await startSolace(scope, { record: false, role: "standby", part: "Backup", vpns: [vpn("markets")] }),
  ];

  const logFile = ({ name }: LavinmqSimulator) => join(logs, `${name}.log`);
  const log = (node: LavinmqSimulator, line: string) =>
    appendFileSync(logFile(node), `${new Date(now()).toISOString()}  ${line}\n`);
  for (const node of lavinmq) appendFileSync(logFile(node), "");

  let elapsedSeconds = 0;
  /** Lets time pass: messages flow, and the host works. */
  function advance(seconds: number): void {
    elapsedSeconds += seconds;
    const leader = lavinmq.find(({ leading, down }) => leading && !down);
    for (const traffic of leader ? [orders, mail, trades] : [mail, trades]) {
      for (const queue of traffic.queues) {
        const { name } = queue;
        const perSecond = QUEUES.find((one) => one.name === name)?.perSecond ?? 0;
        const published = perSecond * seconds * swell(elapsedSeconds + perSecond);
        traffic.flow(name, published, workingOn(queue) * CONSUMER_PER_SECOND * seconds);
      }
    }
    for (const { state } of solace) {
      state.uptimeSeconds += seconds;
      state.clients = state.role === "active" ? TRADERS : [];
      if (state.role === "active") mirror(trades, state);
    }
    const backlog = Math.min(1, orders.sum("ready") / 15_000);
    host.advance(seconds, {
      user: (leader ? 0.2 : 0.08) * swell(elapsedSeconds),
      iowait: 0.01 + 0.03 * backlog,
      writeMs: (1 + 2 * backlog) * swell(elapsedSeconds * 2),
    });
  }
  advance(1);

  const brokers = [
    ...lavinmq.map((node) => ({ ...node.config, cluster: "orders", logs: { file: logFile(node) } })),
    rabbitmq.config,
    ...solace.map(({ config }, index) => ({ ...config, node: `solace-${"ab"[index]}`, cluster: "trading" })),
  ];
  const config = { host: host.config, brokers: brokers.map((broker) => ({ ...broker, data_dir: host.dataDir })) };
  return { lavinmq, rabbitmq, solace, orders, mail, trades, config, advance, log, now };
}

/** A consumer that holds its messages takes no more. */
function workingOn({ consumers, holders = [] }: SimulatedQueue): number {
  return consumers - holders.length;
}

/** Wanders around 1, so that the charts have some life. */
function swell(seconds: number): number {
  return 1 + 0.14 * Math.sin(seconds / 7) + 0.06 * Math.sin(seconds / 2.3);
}

/** Shows the traffic on a Solace node. Its counters move only while it is the active one. */
function mirror(traffic: Traffic, state: State): void {
  state.queues = traffic.queues.map(({ name, vhost, ready, unacked, consumers, published }) => {
    const depth = Math.floor(ready + unacked);
    const counts = { depth, unacked, consumers, bytes: depth * MESSAGE_BYTES, spooled: Math.floor(published) };
    return solaceQueue(name, { vpn: vhost, ...counts });
  });
  state.traffic.received = Math.floor(traffic.published);
  state.traffic.sent = Math.floor(traffic.delivered);
}
