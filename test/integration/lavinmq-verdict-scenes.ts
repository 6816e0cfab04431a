/**
 * Ten faults and ten healthy but unusual uses of a LavinMQ, each with the verdict that an operator would want.
 *
 * Every queue, exchange and client of a scene has a name that starts with the scene's name. `play` sets the scene up,
 * and returns a function that is called every five seconds with the seconds since the start. Each entry of `fires`
 * must have fired by the end, where "A|B" means either. `mayFire` is true as well but not required, and nothing else
 * may fire. Only the clients in `guilty` may be named as culprits, and with `mustName` one of them must be.
 */
const MINUTE = 60;
const deadLetterTo = (queue) => ({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue });
const BACKLOG = ["QueueFallingBehind", "QueueGrowing", "QueueDeep", "QueueWillFill"];

export const faults = {
  "masked-hang": {
    story: "a worker hangs, and the length limit keeps the depth flat",
    fires: ["QueueStuck", "MessagesDiscarded"],
    mayFire: ["ConsumerStuck", ...BACKLOG],
    guilty: ["masked-hang.worker", "masked-hang.api"],
    mustName: true,
    play(broker, name) {
      broker.declareQueue(name, { "x-max-length": 500 });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 10)];
      return (second) => (api.publish("", name, 10), second < 5 * MINUTE && worker.ack());
    },
  },
  "slow-ttl": {
    story: "two thirds of the messages expire into a dead-letter queue before a slow worker gets to them",
    fires: ["MessagesExpiring|DeadLettering"],
    mayFire: ["QueueWithoutConsumers", ...BACKLOG],
    guilty: ["slow-ttl.worker", "slow-ttl.api"],
    play(broker, name) {
      broker.declareQueue(`${name}.dlq`);
      broker.declareQueue(name, { "x-message-ttl": 30_000, ...deadLetterTo(`${name}.dlq`) });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 1)];
      return () => (api.publish("", name, 15), worker.ack(5));
    },
  },
  unbound: {
    story: "a deploy removes the only binding of an exchange",
    fires: ["UnroutableMessages"],
    mayFire: ["QueueSilent"],
    guilty: ["unbound.api"],
    play(broker, name) {
      broker.declareQueue(name);
      const exchange = broker.declareExchange(name, "direct", [{ queue: name, routingKey: "order" }]);
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 50)];
      return (second) => {
        if (second === 20 * MINUTE) exchange.bindings = [];
        api.publish(name, "order", 10);
        worker.ack();
      };
    },
  },
  "rejects-half": {
    story: "a worker starts to reject half of its messages, and the queue has no dead-letter exchange",
    fires: ["MessagesDiscarded"],
    guilty: ["rejects-half.worker"],
    play(broker, name) {
      broker.declareQueue(name);
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 50)];
      return (second) => {
        api.publish("", name, 10);
        worker.reject(second > 10 * MINUTE ? 5 : 0, false);
        worker.ack();
      };
    },
  },
  "full-of-bytes": {
    story: "large messages fill a queue's byte limit, after which it refuses publishes",
    fires: ["QueueWillFill", "QueueRefusing"],
    mayFire: BACKLOG,
    guilty: ["full-of-bytes.api"],
    play(broker, name) {
      broker.declareQueue(name, { "x-max-length-bytes": 300_000_000, "x-overflow": "reject-publish" });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 1)];
      return () => (api.publish("", name, 2, 1_000_000), worker.ack(1));
    },
  },
  "one-replica": {
    story: "one of three replicas with the same name hangs, and the others keep up",
    fires: ["ConsumerStuck"],
    mustName: true,
    play(broker, name, scene) {
      broker.declareQueue(name);
      const api = broker.connect(`${name}.api`);
      const workers = [1, 2, 3].map(() => broker.connect(`${name}.worker`).consume(name, 20));
      scene.guilty = [workers[1].address];
      return (second) => {
        api.publish("", name, 30);
        for (const worker of workers) if (worker !== workers[1] || second < 3 * MINUTE) worker.ack();
      };
    },
  },
  "dead-poller": {
    story: "a job that empties a queue with basic.get every minute dies",
    fires: ["QueueWithoutConsumers"],
    mayFire: BACKLOG,
    guilty: [],
    play(broker, name) {
      broker.declareQueue(name);
      const [api, job] = [broker.connect(`${name}.api`), broker.connect(`${name}.job`)];
      return (second) => {
        api.publish("", name, 3);
        if (second % MINUTE === 0 && second < 15 * MINUTE) while (job.get(name)) job.ack();
        if (second === 15 * MINUTE) job.close();
      };
    },
  },
  "channel-leak": {
    story: "a client opens a channel for each request and never closes it",
    fires: ["ClientLeaking"],
    guilty: ["channel-leak.api"],
    play(broker, name) {
      const api = broker.connect(`${name}.api`);
      return () => (api.channels += 2);
    },
  },
  "unbound-dlx": {
    story: "a worker rejects a third of its messages into a dead-letter exchange that has no binding",
    fires: ["MessagesDiscarded"],
    guilty: ["unbound-dlx.worker"],
    play(broker, name) {
      broker.declareExchange(`${name}.dlx`, "fanout");
      broker.declareQueue(name, { "x-dead-letter-exchange": `${name}.dlx` });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 50)];
      return () => (api.publish("", name, 9), worker.reject(3, false), worker.ack());
    },
  },
  "crash-loop": {
    story: "a worker crashes on its first message every 20 seconds, and is restarted",
    fires: ["QueueStuck"],
    mayFire: ["RedeliveryHigh", ...BACKLOG],
    play(broker, name, scene) {
      scene.guilty = [];
      broker.declareQueue(name);
      const api = broker.connect(`${name}.api`);
      let worker;
      return (second) => {
        api.publish("", name, 1);
        if (second % 20 !== 0) return;
        worker?.close();
        worker = broker.connect(`${name}.worker`).consume(name, 5);
        scene.guilty.push(worker.address);
      };
    },
  },
};

export const healthy = {
  bursts: {
    story: "an auto-acknowledging consumer takes 500 messages at once every five minutes",
    play(broker, name) {
      broker.declareQueue(name, { "x-max-length": 1000 });
      const api = broker.connect(`${name}.api`);
      broker.connect(`${name}.worker`).consume(name, 0, true);
      return (second) => second % (5 * MINUTE) === 0 && api.publish("", name, 500);
    },
  },
  "long-jobs": {
    story: "each job takes three minutes, and a few always wait",
    play(broker, name) {
      broker.declareQueue(name);
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 1)];
      api.publish("", name, 4);
      return (second) => second % (3 * MINUTE) === 0 && (api.publish("", name, 1), worker.ack(1));
    },
  },
  "batch-acks": {
    story: "a loader holds its messages, and acknowledges them together every two minutes",
    play(broker, name) {
      broker.declareQueue(name);
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 1000)];
      return (second) => (api.publish("", name, 10), second % (2 * MINUTE) === 0 && worker.ack());
    },
  },
  "rare-retries": {
    story: "one message in fifty fails once, waits a minute in a retry queue, and then succeeds",
    play(broker, name) {
      broker.declareQueue(name, deadLetterTo(`${name}.wait`));
      broker.declareQueue(`${name}.wait`, { "x-message-ttl": 60_000, ...deadLetterTo(name) });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 100)];
      return () => (worker.ack(), api.publish("", name, 50), worker.reject(1, false), worker.ack());
    },
  },
  "auto-ack-poller": {
    story: "a job empties a queue that has a TTL every 40 seconds, by basic.get without acknowledgements",
    play(broker, name) {
      broker.declareQueue(name, { "x-message-ttl": 600_000, "x-max-length": 5000 });
      const [api, job] = [broker.connect(`${name}.api`), broker.connect(`${name}.job`)];
      return (second) => {
        api.publish("", name, 10);
        if (second % 40 === 0) while (job.get(name, true));
      };
    },
  },
  replies: {
    story: "a client declares a reply queue for each call, and deletes it 20 seconds later",
    play(broker, name) {
      const [server, caller] = [broker.connect(`${name}.server`), broker.connect(`${name}.caller`)];
      return (second) => {
        broker.declareQueue(`${name}.${second}`, {}, true);
        caller.consume(`${name}.${second}`, 0, true);
        server.publish("", `${name}.${second}`);
        broker.queues.delete(`${name}.${second - 20}`);
      };
    },
  },
  archive: {
    story: "a stream keeps its last 2,000 messages, and nobody reads it",
    play(broker, name) {
      broker.declareQueue(name, { "x-queue-type": "stream", "x-max-length": 2000 });
      const api = broker.connect(`${name}.api`);
      return () => api.publish("", name, 20);
    },
  },
  "catching-up": {
    story: "a worker works off a backlog of 9,000 for the whole time",
    play(broker, name) {
      broker.declareQueue(name, { "x-max-length": 10_000 });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 10)];
      api.publish("", name, 9000);
      return () => (api.publish("", name, 5), worker.ack(20));
    },
  },
  purged: {
    story: "an operator purges a consumed queue that has a TTL and a limit, and is far from both",
    play(broker, name) {
      broker.declareQueue(name, { "x-message-ttl": 86_400_000, "x-max-length": 100_000 });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 10)];
      api.publish("", name, 3000);
      return (second) => (api.publish("", name, 5), worker.ack(6), second === 12 * MINUTE && broker.purge(name));
    },
  },
  "near-the-limit": {
    story: "a refusing queue swings between 70% and 90% of its limit, and never reaches it",
    play(broker, name) {
      broker.declareQueue(name, { "x-max-length": 1000, "x-overflow": "reject-publish" });
      const [api, worker] = [broker.connect(`${name}.api`), broker.connect(`${name}.worker`).consume(name, 10)];
      api.publish("", name, 710);
      return (second) => (api.publish("", name, second % (2 * MINUTE) < MINUTE ? 36 : 4), worker.ack(20));
    },
  },
};
