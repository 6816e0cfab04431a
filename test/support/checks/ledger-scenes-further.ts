/** Ten faults and ten healthy but unusual uses that no report describes. ledger-stage.ts says what a scene is. */
import { loginOf } from "./ledger-scenes.js";

const QUORUM = { "queue-type": "quorum" };
const KILOBYTE = Buffer.alloc(1000);

export const FURTHER_SCENES = [
  {
    title: "a queue overflows its limit in bytes",
    fires: { MessagesDiscarded: { subject: "images", summary: /maxlen/ } },
    mayFire: ["QueueWillFill"],
    async perform(cast) {
      await cast.queue("images", { "max-length-bytes": 20_000 });
      await cast.consume("images", { prefetch: 1, takesMs: 1000 });
      cast.publish("images", 5, { body: KILOBYTE });
    },
  },
  {
    title: "bursts overflow a short queue that is empty at every reading",
    fires: { MessagesDiscarded: { subject: "spikes" } },
    async perform(cast) {
      await cast.queue("spikes", { "max-length": 20 });
      await cast.consume("spikes", { prefetch: 2, takesMs: 20 });
      cast.every(25_000, () => cast.send("spikes", 300));
    },
  },
  {
    title: "a policy that is added later makes a busy quorum queue refuse publishes",
    fires: { QueueRefusing: { subject: "orders" } },
    mayFire: ["QueueWillFill"],
    async perform(cast) {
      await cast.queue("orders", QUORUM);
      await cast.consume("orders", { prefetch: 1, takesMs: 500 });
      cast.publish("orders", 5);
      const policy = {
        pattern: `^${cast.name("orders")}$`,
        definition: { "max-length": 40, overflow: "reject-publish" },
      };
      cast.after(25_000, () => cast.api("PUT", `/api/policies/%2F/${cast.name("limit")}`, policy));
    },
  },
  {
    title: "requests that carry their own expiration expire behind a slow server",
    fires: { MessagesExpiring: { subject: "rpc" } },
    async perform(cast) {
      await cast.queue("rpc");
      await cast.consume("rpc", { prefetch: 1, takesMs: 1000 });
      cast.publish("rpc", 5, { options: { expiration: "6000" } });
    },
  },
  {
    title: "rejected messages go to a dead-letter exchange that does not exist",
    fires: { MessagesDiscarded: { subject: "work", summary: /no_dead_letter_target/ } },
    async perform(cast) {
      await cast.queue("work", { "dead-letter-exchange": cast.name("gone") });
      let count = 0;
      await cast.consume("work", { handle: () => (count++ % 2 ? "reject" : "ack") });
      cast.publish("work", 4);
    },
  },
  {
    title: "the same messages circle between a work queue and its retry queue",
    fires: { DeadLettering: { subject: "work" } },
    async perform(cast) {
      await cast.queue("work", { deadLetterTo: "retry" });
      await cast.queue("retry", { "message-ttl": 4000, deadLetterTo: "work" });
      await cast.consume("work", { handle: () => "reject" });
      await cast.send("work", 15);
    },
  },
  {
    title: "the worker of a queue with a short TTL and a consumed dead-letter queue dies",
    fires: { QueueWithoutConsumers: { subject: "work" }, MessagesExpiring: { subject: "work" } },
    async perform(cast) {
      await cast.queue("dead");
      await cast.queue("work", { "message-ttl": 10_000, deadLetterTo: "dead" });
      await Promise.all([cast.consume("work"), cast.consume("dead", { client: "logger" })]);
      cast.publish("work", 3);
      cast.after(25_000, () => cast.kill("worker"));
    },
  },
  {
    title: "a consumer without a prefetch limit takes everything and acknowledges nothing",
    fires: { QueueStuck: { subject: "jobs", culprit: "greedy" } },
    async perform(cast) {
      await cast.queue("jobs", QUORUM);
      await cast.consume("jobs", { client: "greedy", prefetch: 0, handle: () => "hold" });
      cast.publish("jobs", 2);
    },
  },
  {
    title: "a client fetches messages with basic.get and never acknowledges them",
    fires: { ConsumerStuck: { subject: "jobs", culprit: "fetcher" } },
    async perform(cast) {
      await cast.queue("jobs");
      await cast.send("jobs", 8);
      const fetcher = await cast.channel("fetcher");
      cast.every(300, async (count) => count < 20 && ((await fetcher.get(cast.name("jobs"))) || true));
    },
  },
  {
    title: "a priority queue starves its low priority past the owner's limit on waiting",
    fires: { QueueLate: { subject: "mail" } },
    settings: { QueueLate: { threshold: "30s", for: "5s" } },
    async perform(cast) {
      await cast.queue("mail", { "max-priority": 5 });
      await cast.consume("mail", { prefetch: 1, takesMs: 1000 });
      cast.publish("mail", 1, { options: { priority: 5 } });
      cast.publish("mail", 2, { client: "bulk", options: { priority: 0 } });
    },
  },

  {
    title: "a worker acknowledges in batches, once in 15 seconds",
    async perform(cast) {
      await cast.queue("rows");
      const worker = await cast.channel("worker");
      let last;
      await worker.consume(cast.name("rows"), (message) => (last = message));
      cast.publish("rows", 5);
      cast.every(15_000, () => {
        if (last) worker.ack(last, true);
        last = undefined;
      });
    },
  },
  {
    title: "a consumer without acknowledgements reads a bursty queue that has a TTL and a limit",
    async perform(cast) {
      await cast.queue("ticks", { "message-ttl": 5000, "max-length": 500 });
      await cast.consume("ticks", { options: { noAck: true } });
      cast.every(7000, (count) => cast.send("ticks", 50 + 100 * (count % 4)));
    },
  },
  {
    title: "an operator purges a queue that has a TTL, a limit and a dead-letter queue",
    async perform(cast) {
      await cast.queue("dead");
      await cast.queue("work", { "message-ttl": 3_600_000, "max-length": 100_000, deadLetterTo: "dead" });
      await cast.consume("work", { prefetch: 1, takesMs: 400 });
      await cast.send("work", 1000);
      cast.publish("work", 1);
      cast.after(50_000, async () => (await cast.channel("setup")).purgeQueue(cast.name("work")));
    },
  },
  {
    title: "a standby consumer waits beside the single active one",
    async perform(cast) {
      await cast.queue("ledger", { ...QUORUM, "single-active-consumer": true });
      await cast.consume("ledger", { takesMs: 300 });
      await cast.consume("ledger", { client: "standby" });
      cast.publish("ledger", 3);
    },
  },
  {
    title: "one message in eight is retried once, through two delay queues in a row",
    async perform(cast) {
      await cast.queue("work", { deadLetterTo: "first" });
      await cast.queue("first", { "message-ttl": 6000, deadLetterTo: "second" });
      await cast.queue("second", { "message-ttl": 12_000, deadLetterTo: "work" });
      let count = 0;
      const handle = ({ properties }) => (!properties.headers?.["x-death"] && count++ % 8 === 0 ? "reject" : "ack");
      await cast.consume("work", { handle });
      cast.publish("work", 5);
    },
  },
  {
    title: "workers are replaced one after another, and each returns a few messages",
    async perform(cast) {
      await cast.queue("jobs", { ...QUORUM, "dead-letter-exchange": "amq.fanout" });
      cast.publish("jobs", 10);
      cast.every(20_000, async (count) => {
        await cast.consume("jobs", { client: `worker-${count}`, prefetch: 4, takesMs: 250 });
        if (count > 0) await cast.kill(`worker-${count - 1}`);
      });
    },
  },
  {
    title: "a large import is worked off slowly, in a queue whose limit it nearly reaches",
    async perform(cast) {
      await cast.queue("import", { "max-length": 2000, overflow: "reject-publish" });
      await cast.consume("import", { prefetch: 1, takesMs: 200 });
      cast.after(12_000, () => cast.send("import", 1950));
    },
  },
  {
    title: "an alternate exchange takes what matches no binding",
    async perform(cast) {
      await cast.queue("rest");
      await cast.exchange("fallback", "fanout", { rest: "" });
      await cast.exchange("events", "topic", {}, { alternateExchange: cast.name("fallback") });
      await cast.consume("rest");
      cast.publish("no.such.key", 3, { exchange: "events" });
    },
  },
  {
    title: "a pool opens 80 channels at its start, and then closes one for each that it opens",
    async perform(cast) {
      const connection = await cast.connect("pool", await loginOf(cast));
      const pool = await Promise.all(Array.from({ length: 80 }, () => connection.createChannel()));
      cast.every(250, async () => {
        pool.push(await connection.createChannel());
        await pool.shift().close();
      });
    },
  },
  {
    title: "two readers follow a stream that keeps its messages, one of them from the start",
    async perform(cast) {
      await cast.queue("log", { "queue-type": "stream", "max-length-bytes": 1_000_000 });
      cast.publish("log", 5);
      await cast.consume("log", { client: "live" });
      cast.after(40_000, () =>
        cast.consume("log", { client: "replay", options: { arguments: { "x-stream-offset": "first" } } }),
      );
    },
  },
];
