/** Traffic for a node from rabbitmq.ts, and the user that docs/rabbitmq.md asks for. */
import amqp from "amqplib";
import { defer } from "../../tools/rig/basics.js";

/** A connection with one confirming channel, dropped when the test ends. */
export async function connectTo(t, node) {
  const connection = await amqp.connect(node.amqpUrl);
  // A blocked connection cannot say goodbye, and tests kill nodes under their clients.
  connection.on("error", () => {});
  defer(t, () => void connection.close().catch(() => {}));
  const channel = await connection.createConfirmChannel();
  return {
    connection,
    channel,
    /** Declares a durable queue, and resolves when the broker has confirmed `count` messages for it. */
    async fill(queue, count, type = "classic") {
      await channel.assertQueue(queue, { durable: true, arguments: { "x-queue-type": type } });
      for (let sent = 0; sent < count; sent++) channel.sendToQueue(queue, Buffer.from("message"));
      await channel.waitForConfirms();
    },
  };
}

/** Adds a user with the least privileges, and returns the gateway's `management` setting for it. */
export async function addMonitor(node, vhosts = ["/"]) {
  const login = { username: "brokerscope", password: "monitor-password" };
  await node.api("PUT", `/api/users/${login.username}`, { password: login.password, tags: "monitoring" });
  for (const vhost of vhosts) {
    const nothing = { configure: "^$", write: "^$", read: "^$" };
    await node.api("PUT", `/api/permissions/${encodeURIComponent(vhost)}/${login.username}`, nothing);
  }
  return { url: node.managementUrl, ...login };
}
