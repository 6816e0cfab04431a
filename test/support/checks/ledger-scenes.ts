/** Faults and healthy uses that operators have reported. ledger-stage.ts says what a scene is. */
const QUORUM = { "queue-type": "quorum" };
const hang = () => "hold";

export const REPORTED_SCENES = [
  {
    title: "a short queue overflows, while other clients publish faster elsewhere",
    fires: { MessagesDiscarded: { subject: "capped", culprit: "metrics" } },
    mayFire: ["QueueWillFill"],
    async perform(cast) {
      await Promise.all([cast.queue("capped", { "max-length": 10 }), cast.queue("busy")]);
      await Promise.all([
        cast.consume("capped", { prefetch: 1, takesMs: 2000 }),
        cast.consume("busy", { client: "other" }),
      ]);
      cast.publish("capped", 2, { client: "metrics" });
      cast.publish("busy", 20, { client: "checkout" });
    },
  },
  {
    title: "a publisher misspells its routing key",
    fires: { UnroutableMessages: { subject: "events", culprit: "typo" } },
    async perform(cast) {
      await cast.queue("orders");
      await cast.exchange("events", "direct", { orders: "order" });
      await cast.consume("orders");
      cast.publish("order", 5, { exchange: "events" });
      cast.publish("ordr", 1, { exchange: "events", client: "typo" });
    },
  },
  {
    title: "one message is requeued five times a second, beside healthy traffic",
    fires: { RedeliveryHigh: { subject: "jobs", culprit: "worker" } },
    async perform(cast) {
      await cast.queue("jobs");
      await cast.send("jobs", 1, { options: { type: "poison" } });
      await cast.consume("jobs", { takesMs: 200, handle: ({ properties }) => (properties.type ? "requeue" : "ack") });
      cast.publish("jobs", 1);
    },
  },
  {
    title: "messages reach a quorum queue's delivery limit",
    fires: { RetriesExhausted: { subject: "jobs", summary: /\(\d+ in the last/ } },
    mayFire: ["RedeliveryHigh"],
    async perform(cast) {
      await cast.queue("jobs", { ...QUORUM, "delivery-limit": 3 });
      const worker = await cast.channel("worker");
      // From 4.3 only `basic.reject` counts against the limit.
      await worker.consume(cast.name("jobs"), (message) => worker.reject(message, true));
      cast.publish("jobs", 0.2);
    },
  },
  {
    title: "a queue that rejects publishes stays full",
    fires: { QueueRefusing: { subject: "orders", culprit: "publisher", summary: /\(\d+ in the last/ } },
    mayFire: ["QueueWillFill"],
    async perform(cast) {
      await cast.queue("orders", { "max-length": 20, overflow: "reject-publish" });
      await cast.consume("orders", { prefetch: 1, takesMs: 1000 });
      cast.publish("orders", 5);
    },
  },
  {
    title: "a quorum queue grows towards its limit",
    fires: { QueueWillFill: { subject: "orders", summary: /will be full in (1\d|2\d) min/ } },
    async perform(cast) {
      await cast.queue("orders", { ...QUORUM, "max-length": 3000, overflow: "reject-publish" });
      await cast.consume("orders", { prefetch: 1, takesMs: 1000 });
      cast.publish("orders", 3);
    },
  },
  {
    title: "a slow consumer loses most messages to their TTL",
    fires: { MessagesExpiring: { subject: "quotes" } },
    async perform(cast) {
      await cast.queue("quotes", { "message-ttl": 10_000 });
      await cast.consume("quotes", { prefetch: 1, takesMs: 1000 });
      cast.publish("quotes", 5);
    },
  },
  {
    title: "expiry is not progress for a hung consumer",
    fires: { QueueStuck: { subject: "quotes", culprit: "worker" }, MessagesExpiring: { subject: "quotes" } },
    async perform(cast) {
      await cast.queue("quotes", { "message-ttl": 15_000 });
      await cast.consume("quotes", { handle: hang });
      cast.publish("quotes", 2);
    },
  },
  {
    title: "a consumer hangs, loses its channel and subscribes again",
    fires: { QueueStuck: { subject: "jobs" } },
    mayFire: ["RedeliveryHigh"],
    async perform(cast) {
      await cast.queue("jobs", QUORUM);
      await cast.send("jobs", 30);
      cast.every(14_000, async (count) => {
        await cast.consume("jobs", { client: `worker-${count}`, handle: hang });
        if (count > 0) await cast.kill(`worker-${count - 1}`);
      });
    },
  },
  {
    title: "the head of a queue is requeued each second",
    fires: { QueueStuck: { subject: "jobs" }, RedeliveryHigh: { subject: "jobs", culprit: "worker" } },
    async perform(cast) {
      await cast.queue("jobs");
      await cast.send("jobs", 30);
      await cast.consume("jobs", { prefetch: 1, takesMs: 1000, handle: () => "requeue" });
    },
  },
  {
    title: "one of two consumers holds its messages for good",
    fires: { ConsumerStuck: { subject: "jobs", culprit: "hung" } },
    async perform(cast) {
      await cast.queue("jobs");
      await cast.consume("jobs", { client: "hung", prefetch: 25, handle: hang });
      await cast.consume("jobs", { takesMs: 300 });
      cast.publish("jobs", 5);
    },
  },
  {
    title: "the worker of a queue with a long TTL and a dead-letter exchange never starts",
    fires: { QueueWithoutConsumers: { subject: "work" } },
    async perform(cast) {
      await cast.queue("dead");
      await cast.queue("work", { "message-ttl": 86_400_000, deadLetterTo: "dead" });
      cast.publish("work", 1);
    },
  },
  {
    title: "everything is rejected into a dead-letter queue that is excluded",
    fires: { DeadLettering: { subject: "work", summary: /rejected by a consumer/ } },
    mayFire: ["QueueStuck"],
    settings: { QueueWithoutConsumers: { exclude: ["*.dead"] } },
    async perform(cast) {
      await cast.queue("dead");
      await cast.queue("work", { deadLetterTo: "dead" });
      await cast.consume("work", { handle: () => "reject" });
      cast.publish("work", 2);
    },
  },
  {
    title: "a client leaks connections up to its vhost's limit",
    fires: { LimitReached: { subject: "vhost", culprit: "leaker" } },
    mayFire: ["LimitHigh", "LoginsFailing"],
    async perform(cast, monitor) {
      const vhost = cast.name("vhost");
      await cast.api("PUT", `/api/vhosts/${vhost}`);
      await cast.api("PUT", `/api/permissions/${vhost}/${monitor.username}`, {
        configure: "^$",
        write: "^$",
        read: "^$",
      });
      await cast.api("PUT", `/api/vhost-limits/${vhost}/max-connections`, { value: 15 });
      cast.every(1000, (count) => count < 15 && cast.connect("leaker", { url: (url) => `${url}/${vhost}` }));
    },
  },
  {
    title: "a client leaks channels",
    fires: { ClientLeaking: { subject: "user", culprit: "leaker", summary: /channels/ } },
    async perform(cast) {
      const connection = await cast.connect("leaker", await loginOf(cast));
      cast.every(400, () => connection.createChannel());
    },
  },
  {
    title: "a client leaks exclusive queues",
    fires: { ClientLeaking: { subject: "user", culprit: "leaker", summary: /queues/ } },
    async perform(cast) {
      const channel = await (await cast.connect("leaker", await loginOf(cast))).createChannel();
      cast.every(700, () => channel.assertQueue("", { exclusive: true }));
    },
  },
  {
    title: "an application retries an old password",
    fires: { LoginsFailing: { subject: "user" } },
    async perform(cast) {
      const { url } = await loginOf(cast);
      cast.every(3000, () =>
        cast.connect("app", { url: (own) => url(own).replace(":secret@", ":old@") }).catch(() => {}),
      );
    },
  },
  {
    title: "one of a fanout's two bindings is deleted",
    fires: { QueueSilent: { subject: "starved" } },
    settings: { QueueSilent: { threshold: "40s", for: "5s" } },
    async perform(cast) {
      await Promise.all([cast.queue("fed"), cast.queue("starved")]);
      await cast.exchange("events", "fanout", { fed: "", starved: "" });
      await Promise.all([cast.consume("fed"), cast.consume("starved")]);
      cast.publish("", 4, { exchange: "events" });
      cast.after(20_000, async () =>
        (await cast.channel("setup")).unbindQueue(cast.name("starved"), cast.name("events"), ""),
      );
    },
  },
  {
    title: "a queue is emptied by basic.get every 20 seconds",
    async perform(cast) {
      await cast.queue("polled");
      cast.publish("polled", 2);
      cast.every(20_000, () => cast.poll("polled"));
    },
  },
  {
    title: "a short-lived worker empties a queue every 30 seconds",
    async perform(cast) {
      await cast.queue("batch");
      cast.publish("batch", 2);
      cast.every(30_000, async () => {
        await cast.consume("batch");
        do await cast.pause(500);
        while ((await (await cast.channel("worker")).checkQueue(cast.name("batch"))).messageCount > 0);
        await cast.kill("worker");
      });
    },
  },
  {
    title: "a retry queue holds messages that have an expiration of their own",
    async perform(cast) {
      await cast.queue("work");
      await cast.queue("retry", { deadLetterTo: "work" });
      await cast.consume("work");
      cast.publish("retry", 3, { options: { expiration: "8000" } });
    },
  },
  {
    title: "a parking lot holds seven messages",
    async perform(cast) {
      await cast.queue("parked");
      await cast.queue("work", { deadLetterTo: "parked" });
      await cast.consume("work", { handle: ({ properties }) => (properties.type ? "reject" : "ack") });
      await cast.send("work", 7, { options: { type: "bad" } });
      cast.publish("work", 2);
    },
  },
  {
    title: "a last-value queue and a fanout without subscribers are excluded",
    settings: Object.fromEntries(
      ["MessagesDiscarded", "UnroutableMessages", "QueueWithoutConsumers"].map((name) => [
        name,
        { exclude: ["*.latest", "*.news"] },
      ]),
    ),
    async perform(cast) {
      await cast.queue("latest", { "max-length": 1 });
      await cast.exchange("news", "fanout");
      cast.publish("latest", 2);
      cast.publish("", 2, { exchange: "news" });
    },
  },
];

/** Adds the scene's own user, and gives the option with which `connect` logs in as that user. */
export async function loginOf(cast) {
  const user = cast.name("user");
  await cast.api("PUT", `/api/users/${user}`, { password: "secret", tags: "" });
  await cast.api("PUT", `/api/permissions/%2F/${user}`, { configure: ".*", write: ".*", read: ".*" });
  return { url: (url) => url.replace("guest:guest", `${user}:secret`) };
}
