/** What happens to the fleet, and when. The nodes swap parts each time round, so the story can repeat for ever. */
import type { LavinmqSimulator } from "../simulators/lavinmq.js";
import type { Fleet } from "./fleet.js";

export const LOOP_SECONDS = 100;

/**
 * The checks that the story trips, with seconds in place of the minutes that they usually wait.
 * Solace counts arrivals less often than that, so its queues are left out.
 */
export const QUICK_CHECKS = {
  QueueStuck: { threshold: "4s", for: "4s", exclude: ["trades.*", "prices.*"] },
  QueueWithoutConsumers: { for: "6s" },
  BrokerDown: { for: "2s" },
};

const QUEUE = "orders.fulfilment";
const STUCK_QUEUE = "mail.outbound";
const HOLDER = { name: "mailer-7f9c4", user: "mailer", address: "10.0.4.17:51234", unacked: 685 };

/** The leader, then the other node. */
function byRank({ lavinmq }: Fleet): [LavinmqSimulator, LavinmqSimulator] {
  return [lavinmq.find(({ leading }) => leading)!, lavinmq.find(({ leading }) => !leading)!];
}

/** `play` returns what to narrate. */
const SCENES: { atSeconds: number; play(fleet: Fleet): string }[] = [
  {
    atSeconds: 2,
    play({ mail }) {
      Object.assign(mail.queue(STUCK_QUEUE), { holders: [HOLDER], unacked: HOLDER.unacked });
      return `${HOLDER.name} has stopped acknowledging ${STUCK_QUEUE}. QueueStuck will fire, and name it.`;
    },
  },
  {
    atSeconds: 12,
    play({ orders }) {
      Object.assign(orders.queue(QUEUE), { consumers: 0, unacked: 0 });
      return `The consumers of ${QUEUE} have died. The queue grows, and QueueWithoutConsumers will fire.`;
    },
  },
  {
    atSeconds: 32,
    play(fleet) {
      const [leader, follower] = byRank(fleet);
      Object.assign(leader, { down: true, leading: false });
      fleet.log(follower, "WARN lmq.clustering.controller No leader available");
      return `${leader.name}, the LavinMQ leader, has crashed. BrokerDown will fire.`;
    },
  },
  {
    atSeconds: 40,
    play({ lavinmq, orders, log }) {
      const survivor = lavinmq.find(({ down }) => !down)!;
      Object.assign(survivor, { leading: true, followers: [] });
      orders.resetCounters();
      log(survivor, "INFO lmq.clustering.server In-sync replicas: [114601402]");
      return `${survivor.name} is the new leader. Its counters start at zero, which makes no spike.`;
    },
  },
  {
    atSeconds: 56,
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
    atSeconds: 66,
    play({ mail }) {
      Object.assign(mail.queue(STUCK_QUEUE), { holders: [], unacked: 10 });
      return `${HOLDER.name} has been restarted, and ${STUCK_QUEUE} moves again. The incident is kept.`;
    },
  },
  {
    atSeconds: 80,
    play({ solace, trades }) {
      for (const { state } of solace) {
        state.role = state.role === "active" ? "standby" : "active";
        state.traffic.received = state.traffic.sent = 0;
      }
      trades.resetCounters();
      return "The Solace pair has switched over: the standby is active, and owns the queues.";
    },
  },
];

/** Returns a function that lets seconds pass for the fleet, and narrates the scenes that fall in them. */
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
