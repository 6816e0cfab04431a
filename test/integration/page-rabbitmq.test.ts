/** The status page in Chromium, against a real RabbitMQ cluster with a gateway on each node. */
import assert from "node:assert/strict";
import { request as forward } from "node:http";
import { test } from "node:test";
import amqp from "amqplib";
import { systemClock } from "../../src/runtime/clock.js";
import { defer, eventually, serve } from "../../tools/rig/basics.js";
import { freePort } from "../../tools/rig/programs.js";
import { startCluster } from "../../tools/rig/rabbitmq.js";
import { openPage, startServed } from "../support/browser.js";
import { addMonitor } from "../support/rabbitmq-clients.js";
import { ask } from "../support/server.js";

const QUEUE = "orders.fulfilment";
const BODY = Buffer.from("order");

async function openChannel(t, node, name) {
  const connection = await amqp.connect(node.amqpUrl, { clientProperties: { connection_name: name } });
  connection.on("error", () => {});
  defer(t, () => void connection.close().catch(() => {}));
  return connection.createChannel();
}

function every(t, intervalMs, work) {
  const timer = setInterval(work, intervalMs);
  defer(t, () => clearInterval(timer));
}

/**
 * A queue on the second node that falls behind. Ten messages arrive a second. One consumer settles four a second, and
 * rejects every second one. Another holds its prefetch and settles none.
 */
async function startTraffic(t, [first, second]) {
  const setup = await openChannel(t, second, "setup");
  await setup.assertExchange("orders", "topic");
  await setup.assertExchange("orders.dlx", "fanout");
  await setup.assertQueue("orders.dead");
  await setup.bindQueue("orders.dead", "orders.dlx", "");
  await setup.assertQueue(QUEUE, { arguments: { "x-max-length": 5000, "x-dead-letter-exchange": "orders.dlx" } });
  for (const key of ["order.created", "order.amended"]) await setup.bindQueue(QUEUE, "orders", key);

  const [hung, worker, checkout] = await Promise.all(
    ["hung", "worker", "checkout"].map((name) => openChannel(t, first, name)),
  );
  await hung.prefetch(25);
  await hung.consume(QUEUE, () => {});
  const held = [];
  await worker.prefetch(5);
  await worker.consume(QUEUE, (message) => held.push(message));
  every(t, 250, () => {
    const message = held.shift();
    if (message?.fields.deliveryTag % 2 === 0) worker.reject(message, false);
    else if (message) worker.ack(message);
  });
  every(t, 100, () => checkout.publish("orders", "order.created", BODY));
  return setup;
}

test("an operator follows a queue that falls behind, from the page of another node's gateway", async (t) => {
  const nodes = await startCluster(t, { size: 2 });
  const monitor = await addMonitor(nodes[0]);
  const setup = await startTraffic(t, nodes);
  const requests = [];
  const counting = await serve(t, (request, response) => {
    requests.push(request.url);
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    forward(nodes[1].managementUrl + request.url, { headers: request.headers }, relay)
      .on("error", () => response.destroy())
      .end();
  });
  const addresses = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const gateways = [];
  for (const [index, url] of [nodes[0].managementUrl, counting].entries()) {
    const settings = {
      interval: "2s",
      server: { listen: addresses[index] },
      peers: addresses.map((address) => `http://${address}`),
      owners: [{ team: "fulfilment", queues: ["orders.*"] }],
      checks: { QueueLate: { threshold: "5s", for: "0s" }, ConsumerStuck: { threshold: "10s", for: "0s" } },
      brokers: [
        {
          type: "rabbitmq",
          url: nodes[index].metricsUrl,
          node: `mq-${index + 1}`,
          cluster: "shop",
          management: { ...monitor, url },
        },
      ],
    };
    gateways.push(await startServed(t, settings, { exporter: false, clock: systemClock }));
    await gateways[index].gateway.start();
  }
  const { page, faults, shows, lists, go } = await openPage(t, `${gateways[0].url}#queues?sort=wait&team=fulfilment`);

  await t.test("the list leads to the queue's page, with its state, flow, consumers and limits", async () => {
    await page.click(`td >> text=${QUEUE}`);
    await shows(
      ".verdict",
      /^Messages wait .* and rising: [\d.]+ arrive a second and [\d.]+ (?:is|are) consumed\. Full in \d+ min\./,
    );
    await shows(".title .quiet", /RabbitMQ mq-2 · cluster shop · team fulfilment/);
    await lists(".box strong", ["checkout", "orders", QUEUE, "hung", "worker", "orders.dead"]);
    await shows(".box.culprit", /^Culprithungholds 25 of 25$/);
    await shows("#consumers tbody tr", /^hung culprituser guest · 127\.0\.0\.1:\d+2525/);
    await shows("#settings", /Length limit5,000 messages.*Dead lettersorders\.deadthrough exchange orders\.dlx/);
    await shows("#charts .legend", /s oldest ready message\n.*depth.*\n[\d.]+ arrived[\d.]+ consumed/);
    await page.click(".box.dead-letter");
    await lists("h1 .name", ["orders.dead"]);
    await page.goBack();
  });

  await t.test("a hundred viewers cost the broker no more requests than a few", async () => {
    const url = `${gateways[0].url}api/queue/clients?name=${QUEUE}`;
    const [before, startMs] = [requests.length, performance.now()];
    const replies = await Promise.all(Array.from({ length: 100 }, () => ask(url)));
    // The list is cached for a few seconds, so a loaded machine that takes longer may read it more often.
    const listings = requests.slice(before).filter((path) => path.startsWith("/api/consumers")).length;
    assert.ok(listings <= 2 + (performance.now() - startMs) / 2000, `the consumers were listed ${listings} times`);
    for (const reply of replies)
      assert.deepEqual(
        reply.json().consumers.map(({ name, prefetch }) => [name, prefetch]),
        [
          ["hung", 25],
          ["worker", 5],
        ],
      );
  });

  await t.test("a silence that is added on one gateway marks the alert of the other", async () => {
    await page.click(".problems li:has-text('QueueLate') >> text=Silence");
    await page.fill("[name=comment]", "restarting the workers");
    await page.fill("[name=author]", "kim");
    await page.click("[name=add]");
    await shows(".problems > li", /^silencedQueueLatemq-2.*Silenced by kim until/m);
  });

  await t.test("a removed binding appears among the queue's changes", async () => {
    await shows("#settings", /orders with key order\.amended/);
    await setup.unbindQueue(QUEUE, "orders", "order.amended");
    await eventually(() => shows("#changes", /binding from orders .*order\.amended.* was removed/), 180_000);
  });

  await t.test("the audit names the unbounded queue under its team", async () => {
    await go("#audit");
    await shows("section", /^Team fulfilment.*UnboundedQueue.*orders\.dead/m);
  });
  assert.deepEqual(faults, []);
});
