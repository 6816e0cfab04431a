/** The simulated brokers of the demo, their host, and the traffic that they carry. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { temporaryDirectory, type Scope } from "../rig/basics.js";
import { simulateHost } from "../simulators/host.js";
import { startLavinmqSimulator, type LavinmqSimulator } from "../simulators/lavinmq.js";
import { startRabbitmqSimulator } from "../simulators/rabbitmq.js";
import { Traffic } from "../simulators/broker.js";
import { client, queue as solaceQueue, startSolace, vpn } from "../simulators/solace/simulator.js";
import type { State } from "../simulators/solace/state.js";
import { MailService } from "./mail-service.js";

/**
 * The queues of the simulated LavinMQ cluster. `perSecond` messages arrive a second, and each consumer can process
 * `CONSUMER_PER_SECOND`.
 */
const ORDERS = [
  { vhost: "shop", name: "orders.fulfilment", perSecond: 420, consumers: 6, unacked: 60 },
  { vhost: "shop", name: "orders.payment", perSecond: 180, consumers: 2, unacked: 20, ready: 140 },
  { vhost: "shop", name: "stock.updates", perSecond: 90, consumers: 1, unacked: 8 },
];
const TRADES = [
  { vhost: "markets", name: "trades.settlement", perSecond: 900, consumers: 8, unacked: 75, ready: 500 },
  { vhost: "markets", name: "prices.audit", perSecond: 300, consumers: 3, unacked: 30 },
];
const QUEUES = [...ORDERS, ...TRADES];
const TRADERS = ["pricing", "settlement", "audit"].map((name) => client(name, { vpn: "markets" }));
const CONSUMER_PER_SECOND = 120;
const MESSAGE_BYTES = 600;

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

/**
 * Starts the simulated brokers, which run until the clean-up callbacks of `scope` are called. The result's `config`
 * configures a gateway to watch them.
 */
export async function startFleet(scope: Scope, now = Date.now) {
  const host = simulateHost(scope);
  const logs = temporaryDirectory(scope);
  const [orders, trades, mail] = [new Traffic(ORDERS), new Traffic(TRADES), new MailService()];
  const lavinmq = [
    await startLavinmqSimulator(scope, { name: "lavinmq-1", now, traffic: orders, followers: [{ id: "9pc50i" }] }),
    await startLavinmqSimulator(scope, { name: "lavinmq-2", now, traffic: orders, leading: false }),
  ];
  const rabbitmq = await startRabbitmqSimulator(scope, { now, traffic: mail.traffic });
  const solace = [
    await startSolace(scope, { record: false, role: "active", vpns: [vpn("markets")] }),
    await startSolace(scope, { record: false, role: "standby", part: "Backup", vpns: [vpn("markets")] }),
  ];

  const logFile = ({ name }: LavinmqSimulator) => join(logs, `${name}.log`);
  const log = (node: LavinmqSimulator, line: string) =>
    appendFileSync(logFile(node), `${new Date(now()).toISOString()}  ${line}\n`);
  for (const node of lavinmq) appendFileSync(logFile(node), "");

  let elapsedSeconds = 0;
  /** Simulates this many seconds of message traffic, and of the host's CPU and disk activity. */
  function advance(seconds: number): void {
    elapsedSeconds += seconds;
    mail.advance(seconds, variation(elapsedSeconds));
    const leader = lavinmq.find(({ leading, down }) => leading && !down);
    for (const traffic of leader ? [orders, trades] : [trades]) {
      for (const queue of traffic.queues) {
        const { name } = queue;
        const perSecond = QUEUES.find((one) => one.name === name)?.perSecond ?? 0;
        const published = perSecond * seconds * variation(elapsedSeconds + perSecond);
        traffic.flow(name, published, queue.consumers * CONSUMER_PER_SECOND * seconds);
      }
    }
    for (const { state } of solace) {
      state.uptimeSeconds += seconds;
      state.clients = state.role === "active" ? TRADERS : [];
      if (state.role === "active") copyToSolace(trades, state);
    }
    const backlog = Math.min(1, orders.sum("ready") / 15_000);
    host.advance(seconds, {
      user: (leader ? 0.2 : 0.08) * variation(elapsedSeconds),
      iowait: 0.01 + 0.03 * backlog,
      writeMs: (1 + 2 * backlog) * variation(elapsedSeconds * 2),
    });
  }
  advance(1);

  const brokers = [
    ...lavinmq.map((node) => ({ ...node.config, cluster: "orders", logs: { file: logFile(node) } })),
    rabbitmq.config,
    ...solace.map(({ config }, index) => ({ ...config, node: `solace-${"ab"[index]}`, cluster: "trading" })),
  ];
  const owners = [
    { team: "messaging", queues: ["mail.*"] },
    { team: "shop", vhosts: ["shop"] },
  ];
  const config = {
    host: host.config,
    owners,
    brokers: brokers.map((broker) => ({ ...broker, data_dir: host.dataDir })),
  };
  return { lavinmq, rabbitmq, solace, orders, mail, trades, config, advance, log, now };
}

/** A factor that varies slowly around 1, so that the charts are not flat. */
function variation(seconds: number): number {
  return 1 + 0.14 * Math.sin(seconds / 7) + 0.06 * Math.sin(seconds / 2.3);
}

/**
 * Copies the simulated queues and message counts into a Solace simulator's state. This is done only for the active node
 * of the pair.
 */
function copyToSolace(traffic: Traffic, state: State): void {
  state.queues = traffic.queues.map(({ name, vhost, ready, unacked, consumers, published, delivered }) => {
    const depth = Math.floor(ready + unacked);
    const counts = { depth, unacked, consumers, bytes: depth * MESSAGE_BYTES, spooled: Math.floor(published) };
    const flows = Array.from({ length: consumers }, (_, index) => ({
      client: `${name.split(".")[1]}-${index + 1}`,
      unacked: Math.floor(unacked / consumers),
      acked: Math.floor(delivered / consumers),
    }));
    return solaceQueue(name, { vpn: vhost, ...counts, flows });
  });
  state.traffic.received = Math.floor(traffic.published);
  state.traffic.sent = Math.floor(traffic.delivered);
}
