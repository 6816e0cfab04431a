import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fakeClock, serve } from "../../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { MINUTE, startOnCall } from "../harness.js";

const exchange = (name) => ({
  name,
  vhost: "/",
  type: "direct",
  arguments: {},
  policy: null,
  effective_policy_definition: null,
});
const binding = (key) => ({
  source: "orders",
  vhost: "/",
  destination: "jobs",
  destination_type: "queue",
  routing_key: key,
  arguments: null,
});

test("LavinMQ's bindings are read past its page limit, and a failed, cut or hidden list is no deletion", async (t) => {
  const clock = fakeClock();
  const node = await startLavinmqSimulator(t, {
    name: "mq-1",
    queues: [{ name: "jobs" }],
    now: clock.now,
    startedMs: clock.now() - 1e7,
  });
  const all = {
    exchanges: [exchange(""), exchange("orders")],
    bindings: Array.from({ length: 10_050 }, (_, index) => binding(`k${index}`)),
  };
  let [lists, damage] = [all, undefined];
  const url = await serve(t, async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://broker");
    const list = lists[pathname.slice("/api/".length)];
    if (pathname === "/api/policies") return void response.writeHead(403).end();
    if (!list) {
      const reply = await fetch(node.config.management.url + request.url, {
        headers: { authorization: request.headers.authorization },
      });
      return void response.writeHead(reply.status).end(await reply.text());
    }
    const [page, size] = [Number(searchParams.get("page") ?? 1), Number(searchParams.get("page_size") ?? 10_000)];
    const items = list.slice((page - 1) * size, page * size);
    const body = JSON.stringify(searchParams.has("page") ? { items } : items);
    if (damage && pathname === "/api/bindings") damage(response, body);
    else response.end(body);
  });
  const management = { ...node.config.management, url };
  const { step, get } = await startOnCall(t, { brokers: [{ ...node.config, management }] }, clock);

  await step();
  for (damage of [
    (response) => response.writeHead(500).end(),
    (response, body) => response.end(body.slice(0, 5000)),
    undefined,
  ])
    await step(5 * MINUTE);
  for (lists of [{ exchanges: [], bindings: [] }, all, { ...all, bindings: all.bindings.slice(0, -1) }])
    await step(5 * MINUTE);
  await eventually(async () => {
    await step(MINUTE);
    const texts = (await get("/api/changes")).json().map(({ text }) => text);
    assert.deepEqual(texts, ["The binding from orders to queue jobs (key k10049) was removed"]);
  });
});
