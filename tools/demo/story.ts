/**
 * The demo's script: the faults and recoveries, and when each happens. The broker nodes swap roles in each cycle, so
 * the script can repeat for ever.
 */
import type { LavinmqSimulator } from "../simulators/lavinmq.js";
import type { Fleet } from "./fleet.js";
import { HANGING_MAILER, MAIL_QUEUE } from "./mail-service.js";

export const LOOP_SECONDS = 140;

/** Shortens the thresholds and `for` durations of the alerts that the demo triggers, from minutes to seconds. */
export const QUICK_CHECKS = {
  ConsumerStuck: { threshold: "8s", for: "4s" },
  // The Solace simulator's arrivals are counted less often than this threshold, so its queues are left out.
  QueueLate: { threshold: "10s", for: "4s", exclude: ["trades.*", "prices.*", "orders.*"] },
  QueueWithoutConsumers: { for: "6s" },
  BrokerDown: { for: "2s" },
};

const QUEUE = "orders.fulfilment";

/** The leader of the LavinMQ cluster, and then its other node. */
function byRank({ lavinmq }: Fleet): [LavinmqSimulator, LavinmqSimulator] {
  return [lavinmq.find(({ leading }) => leading)!, lavinmq.find(({ leading }) => !leading)!];
}

/**
 * The demo's scripted events. Each `play` changes the simulated brokers, and returns the sentence that the demo prints.
 */
const SCENES: { atSeconds: number; play(fleet: Fleet): string }[] = [
  {
    atSeconds: 1,
    play({ mail }) {
      mail.sendsNewsletter = true;
      return `A deploy has bound the exchange newsletter to ${MAIL_QUEUE}, so more mail arrives. This is listed under Changes.`;
    },
  },
  {
    atSeconds: 5,
    play({ mail }) {
      mail.isHanging = true;
      return `${HANGING_MAILER} has stopped acknowledging, and ${MAIL_QUEUE} falls behind. ConsumerStuck will fire, and name it.`;
    },
  },
  {
    atSeconds: 60,
    play({ orders }) {
      Object.assign(orders.queue(QUEUE), { consumers: 0, unacked: 0 });
      return `The consumers of ${QUEUE} have died. The queue grows, and QueueWithoutConsumers will fire.`;
    },
  },
  {
    atSeconds: 70,
    play({ mail }) {
      Object.assign(mail, { sendsNewsletter: false, isHanging: false, mailerCount: 5 });
      return `${HANGING_MAILER} has been restarted, the binding removed, and three mailers added. ${MAIL_QUEUE} drains.`;
    },
  },
  {
    atSeconds: 76,
    play(fleet) {
      const [leader, follower] = byRank(fleet);
      Object.assign(leader, { down: true, leading: false });
      fleet.log(follower, "WARN lmq.clustering.controller No leader available");
      return `${leader.name}, the LavinMQ leader, has crashed. BrokerDown will fire.`;
    },
  },
  {
    atSeconds: 84,
    play({ lavinmq, orders, log }) {
      const survivor = lavinmq.find(({ down }) => !down)!;
      Object.assign(survivor, { leading: true, followers: [] });
      orders.resetCounters();
      log(survivor, "INFO lmq.clustering.server In-sync replicas: [114601402]");
      return `${survivor.name} is the new leader. Its counters start at zero, which makes no spike.`;
    },
  },
  {
    atSeconds: 100,
    play(fleet) {
      const { orders, log, now } = fleet;
      const [leader, crashed] = byRank(fleet);
      Object.assign(crashed, { down: false, startedMs: now() });
      leader.followers = [{ id: "9pc50i" }];
      Object.assign(orders.queue(QUEUE), { consumers: 10, unacked: 100 });
      log(crashed, "INFO lmq.launcher LavinMQ 2.9.1");
      return `${crashed.name} is back as a follower, and so are the consumers. The queue drains.`;
    },
  },
  {
    atSeconds: 120,
    play({ solace, trades }) {
      for (const { state } of solace) {
        state.role = state.role === "active" ? "standby" : "active";
        state.traffic.received = state.traffic.sent = 0;
      }
      trades.resetCounters();
      return "The Solace pair has switched over: the standby is active, and owns the queues.";
    },
  },
  {
    atSeconds: 125,
    play({ mail }) {
      mail.mailerCount = 2;
      return "The extra mailers have been stopped, and all is well again. Each alert has left an entry under Incidents.";
    },
  },
];

/**
 * Returns a function that advances the simulated brokers by some seconds, and applies the entries of `SCENES` that fall
 * due in that time.
 */
export function storyOf(fleet: Fleet, narrate: (text: string) => void): (seconds: number) => void {
  let elapsedSeconds = 0;
  let played = 0;
  const next = () => SCENES[played % SCENES.length]!;
  return (seconds) => {
    elapsedSeconds += seconds;
    while (Math.floor(played / SCENES.length) * LOOP_SECONDS + next().atSeconds <= elapsedSeconds) {
      narrate(next().play(fleet));
      played++;
    }
    fleet.advance(seconds);
  };
}
