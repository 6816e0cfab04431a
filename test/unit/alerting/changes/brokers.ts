/** Brokers whose lists and queue figures a test sets by hand. */
import { broker as metrics } from "../../../../src/catalog/broker.js";

export const queue = (name, settings = {}, fields = {}) => ({ vhost: "/", name, settings, ...fields });
export const binding = (source, destination, routingKey = "") => ({
  vhost: "/",
  source,
  destination,
  destinationType: "queue",
  routingKey,
});

export function fakeBroker(clock, node, { type = "rabbitmq", cluster, role = "standalone" } = {}) {
  const broker = {
    cluster,
    config: { type, url: `http://${node}`, queues: { include: ["*"], exclude: ["excluded"] } },
    ...{ isUp: true, version: "4.0.0", diskFloor: undefined, lists: {} },
    /** What the ledger knows of each queue. */
    figures: [],
    consumerChanges: [],
    resource: {
      key: `${type}/${node}`,
      role,
      starts: { process: clock.now() - 1e6 },
      commonLabels: () => ({ "broker.node": node }),
      value: (metric) => (metric === metrics.up ? Number(broker.isUp) : broker.diskFloor),
      samples: () => [{ labels: { "broker.version": broker.version } }],
    },
    ledger: {
      takeConsumerChanges: () => broker.consumerChanges.splice(0),
      forEach: (visit) => broker.figures.forEach((one) => visit(one)),
      find: (labels) => broker.figures.find((one) => one.labels.queue === labels.queue),
    },
    topology: () => broker.lists,
    isWatched: (_, name) => name !== "excluded",
    /** Replaces lists with new readings. A value is the items, or an object with `items` and more. */
    list(lists) {
      for (const [name, given] of Object.entries(lists))
        broker.lists = {
          ...broker.lists,
          [name]: { listedMs: clock.now(), ...(Array.isArray(given) ? { items: given } : given) },
        };
    },
  };
  return broker;
}

export function figuresOf(name, fields = {}) {
  const known = {
    depth: 0,
    consumers: 0,
    growthRate: 0,
    idleTime: 0,
    observedTime: 60,
    usage: "unknown",
    rate: () => 0,
  };
  return { labels: { vhost: "/", queue: name }, ...known, ...fields };
}
