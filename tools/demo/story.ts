/** What happens to the fleet, and when. The nodes swap parts each time round, so the story can repeat for ever. */

export const LOOP_SECONDS = 100;

/** The checks that the story trips, with seconds in place of the minutes that they usually wait. */
export const QUICK_CHECKS = { QueueWithoutConsumers: { for: "6s" }, BrokerDown: { for: "2s" } };

const QUEUE = "orders.fulfilment";

const SCENES = [
  {
    atSeconds: 12,
    play({ orders }) {
      Object.assign(orders.queue(QUEUE), { consumers: 0, unacked: 0 });
      return `The consumers of ${QUEUE} have died. The queue grows, and QueueWithoutConsumers will fire.`;
    },
  },
  {
    atSeconds: 32,
    play({ lavinmq, log }) {
      const [leader, follower] = lavinmq[0].leading ? lavinmq : lavinmq.toReversed();
      Object.assign(leader, { down: true, leading: false });
      log(follower, "WARN lmq.clustering.controller No leader available");
      return `${leader.name}, the LavinMQ leader, has crashed. BrokerDown will fire.`;
    },
  },
  {
    atSeconds: 40,
    play({ lavinmq, orders, log }) {
      const survivor = lavinmq.find(({ down }) => !down);
      Object.assign(survivor, { leading: true, followers: [] });
      orders.resetCounters();
      log(survivor, "INFO lmq.clustering.server In-sync replicas: [114601402]");
      return `${survivor.name} is the new leader. Its counters start at zero, which makes no spike.`;
    },
  },
  {
    atSeconds: 56,
    play({ lavinmq, orders, log }) {
      const [leader, crashed] = lavinmq[0].leading ? lavinmq : lavinmq.toReversed();
      Object.assign(crashed, { down: false, startedMs: Date.now() });
      leader.followers = [{ id: "9pc50i" }];
      Object.assign(orders.queue(QUEUE), { consumers: 10, unacked: 100 });
      log(crashed, "INFO lmq.launcher LavinMQ 2.9.1");
      return `${crashed.name} is back as a follower, and so are the consumers. The queue drains.`;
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
export function storyOf(fleet, narrate) {
  let elapsedSeconds = 0;
  let played = 0;
  const next = () => SCENES[played % SCENES.length];
  return (seconds) => {
    elapsedSeconds += seconds;
    while (Math.floor(played / SCENES.length) * LOOP_SECONDS + next().atSeconds <= elapsedSeconds) {
      narrate(next().play(fleet));
      played++;
    }
    fleet.advance(seconds);
  };
}
