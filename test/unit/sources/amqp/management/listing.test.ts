import assert from "node:assert/strict";
import { test } from "node:test";
import { rabbitmq } from "../../../../../src/sources/rabbitmq/config.js";
import { readItems } from "../../../../../src/sources/shared/json-list.js";
import { listQueueNames } from "../../../../../src/sources/amqp/management/queue-listing.js";
import { queueWalk } from "../../../../../src/sources/lavinmq/lists.js";
import { walkQueues } from "../../../../../src/sources/rabbitmq/management/queues.js";
import { seeded } from "../../../../../tools/rig/basics.js";
import { json, lavinmqPages, rabbitmqRoutes, replay } from "./brokers.js";

async function rowsOf(text, nextSize = () => 7) {
  const bytes = Buffer.from(text);
  async function* chunks() {
    for (let at = 0; at < bytes.length;) yield bytes.subarray(at, (at += nextSize()));
  }
  const rows = [];
  assert.equal(await readItems(chunks(), "/api/queues", (row) => rows.push(row)), rows.length);
  return rows;
}

async function namesFrom(t, route, walk = queueWalk(() => 0)) {
  const { apiUrl } = await replay(t, "", { "/api/queues": route });
  const { management } = rabbitmq.parse({ type: "rabbitmq", management: { url: apiUrl } });
  return listQueueNames(walk, management, { max_body_size: 2 ** 26 }, new AbortController().signal);
}

const numbered = (length) => Array.from({ length }, (_, index) => ({ vhost: "/", name: `q${index}` }));

test("rows read in chunks of any size equal those of JSON.parse", async () => {
  const random = seeded(7);
  const word = () => random.text(['"', "\\", "[", "]", "{", "}", ",", "a", "é", "🐇", "\n", " "], 6);
  for (let run = 0; run < 500; run++) {
    const rows = Array.from({ length: random.below(6) }, () => ({ name: word(), [word()]: [word(), { deep: [] }] }));
    const reply = random.pick([rows, { note: word(), items: rows, after: [1] }]);
    const most = random.pick([2, 10, 500]);
    assert.deepEqual(await rowsOf(JSON.stringify(reply, null, random.below(2)), () => random.below(most)), rows);
  }
});

test("a reply that is not a whole list of objects is refused, never read as empty", async () => {
  const bodies = ["", "{}", "<html>[x]</html>", '[{"a":1}', '[{"a":1},{"a"', "[1,2]", '[{"a":1},2]', "[[]]", "[{}{}]"];
  for (const body of bodies) await assert.rejects(rowsOf(body), { code: "NOT_JSON" }, body);
});

test("LavinMQ's queues are all listed, past its cut at 10,000", async (t) => {
  for (const length of [0, 10_000, 20_050])
    assert.deepEqual(await namesFrom(t, lavinmqPages(numbered(length))), numbered(length));
});

test("queues that are deleted between two pages hide no other", async (t) => {
  const queues = numbered(35_000);
  const route = (query) => {
    const reply = lavinmqPages(queues)(query);
    queues.splice(0, 150);
    return reply;
  };
  assert.deepEqual(await namesFrom(t, route), numbered(35_000));
});

test("RabbitMQ's queues are all listed, also when there are as many as on a LavinMQ page", async (t) => {
  for (const length of [10_000, 10_001]) {
    const route = (query) => (query.has("page") ? { status: 400, body: {} } : { body: numbered(length) });
    assert.equal((await namesFrom(t, route, walkQueues)).length, length);
  }
});

test("a page that fails fails the list", async (t) => {
  const route = (query) => (query.has("page") ? { status: 500, body: {} } : { body: numbered(10_000) });
  await assert.rejects(namesFrom(t, route), { code: "HTTP_STATUS" });
});

test("odd names come back as the brokers gave them", async (t) => {
  const pairs = (queues) => queues.map(({ vhost, name }) => [vhost, name]);
  const recorded = ["3.10.8", "4.3.6"].map((version) => rabbitmqRoutes(`${version}-awkward-names`)["/api/queues"].body);
  for (const body of [json("lavinmq/odd-names/api-queues.json"), ...recorded]) {
    assert.ok(body.some(({ name }) => name.includes('"')));
    assert.deepEqual(pairs(await namesFrom(t, { body })), pairs(body));
  }
});
