/** What clients do to a RabbitMQ that works as intended. `site.nodes` may be one node or three. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import mqtt from "mqtt";
import rhea from "rhea";
import { defer } from "../../../tools/rig/basics.js";
import { connectTo } from "../rabbitmq-clients.js";
import { repeat } from "./stage.js";

const BODY = Buffer.from("message");

/** Publishes one message for each that it takes, so that the depth never changes. */
const steadyDepth = {
  title: "a backlog that stays as deep while messages flow",
  async perform(t, { nodes }) {
    await (await connectTo(t, nodes[0])).fill("steady", 200, "quorum");
    const { channel } = await connectTo(t, nodes.at(-1));
    const held = [];
    await channel.prefetch(5);
    await channel.consume("steady", (message) => held.push(message));
    repeat(t, 200, () => {
      if (!held[0]) return;
      channel.sendToQueue("steady", BODY);
      channel.ack(held.shift());
    });
  },
};

const rpc = {
  title: "RPC with reply queues that live a second",
  async perform(t, { nodes }) {
    const [server, { channel }] = [(await connectTo(t, nodes[0])).channel, await connectTo(t, nodes.at(-1))];
    await server.assertQueue("rpc", { durable: true });
    await server.consume("rpc", (request) => {
      server.sendToQueue(request.properties.replyTo, BODY);
      server.ack(request);
    });
    repeat(t, 100, async () => {
      const { queue } = await channel.assertQueue("", { exclusive: true });
      await new Promise((resolve) => {
        void channel.consume(queue, resolve, { noAck: true });
        channel.sendToQueue("rpc", BODY, { replyTo: queue });
      });
      await sleep(1000);
      await channel.deleteQueue(queue);
    });
  },
};

const streams = {
  title: "a stream that nobody reads, and one whose reader is at its end",
  async perform(t, { nodes }) {
    const { channel, fill } = await connectTo(t, nodes[0]);
    await fill("archive", 100, "stream");
    await fill("events", 100, "stream");
    await channel.prefetch(10);
    await channel.consume("events", (message) => message && channel.ack(message), {
      arguments: { "x-stream-offset": "first" },
    });
  },
};

const delayedRetries = {
  title: "retries that wait out a delay",
  async perform(t, { nodes }) {
    const { channel } = await connectTo(t, nodes[0]);
    await channel.assertQueue("work", { durable: true });
    await channel.consume("work", (message) => message && channel.ack(message));
    const delay = { messageTtl: 5000, deadLetterExchange: "", deadLetterRoutingKey: "work" };
    await channel.assertQueue("work.later", { durable: true, ...delay });
    repeat(t, 200, () => channel.sendToQueue("work.later", BODY));
  },
};

const mqttClients = {
  title: "MQTT without subscribers, with one that is away, and with one that is behind",
  async perform(t, { nodes }) {
    const connect = async (clientId) => {
      const url = `mqtt://guest:guest@${nodes[0].settings["mqtt.listeners.tcp.1"]}`;
      const client = await mqtt.connectAsync(url, { clientId, clean: false, reconnectPeriod: 0 });
      client.on("error", () => {});
      defer(t, () => client.endAsync(true));
      return client;
    };
    const [away, slow, publisher] = [await connect("away"), await connect("slow"), await connect("sensor")];
    for (const client of [away, slow]) await client.subscribeAsync("heat", { qos: 1 });
    await away.endAsync();
    slow.handleMessage = (_, done) => void setTimeout(done, 300);
    repeat(t, 150, async () => {
      await publisher.publishAsync("heat", "21", { qos: 1 });
      await publisher.publishAsync("nobody/cares", "21", { qos: 1 });
    });
  },
};

const amqp10 = {
  title: "an AMQP 1.0 consumer that is slower than its publisher",
  async perform(t, { nodes, version }) {
    const { channel, fill } = await connectTo(t, nodes[0]);
    await fill("modern", 50);
    const login = { username: "guest", password: "guest" };
    const connection = rhea.connect({ host: "127.0.0.1", port: nodes.at(-1).amqpPort, ...login, reconnect: false });
    connection.on("disconnected", () => {});
    defer(t, () => connection.close());
    const source = version === 4 ? "/queues/modern" : "/amq/queue/modern";
    const receiver = connection.open_receiver({ source, credit_window: 0 });
    await once(receiver, "receiver_open");
    repeat(t, 300, () => {
      receiver.add_credit(1);
      for (const body of [BODY, BODY]) channel.sendToQueue("modern", body);
    });
  },
};

export const healthyTraffic = [steadyDepth, rpc, streams, delayedRetries, mqttClients, amqp10];
