import assert from "node:assert/strict";
import { test } from "node:test";
import { Cache } from "../../../../src/sources/shared/cache.js";
import { DeadLetterRoutes } from "../../../../src/sources/shared/dead-letter-routes.js";
import { readItems } from "../../../../src/sources/shared/json-list.js";
import { RequestBudget } from "../../../../src/sources/shared/request-budget.js";
import { fakeClock, seeded } from "../../../../tools/rig/basics.js";

async function rowsOf(text, nextSize = () => 7) {
  const bytes = Buffer.from(text);
  async function* chunks() {
    for (let at = 0; at < bytes.length;) yield bytes.subarray(at, (at += nextSize()));
  }
  const rows = [];
  assert.equal(await readItems(chunks(), "/api/queues", (row) => rows.push(row)), rows.length);
  return rows;
}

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

function budgetOf(scrapeCostMs) {
  const clock = fakeClock();
  return { clock, budget: new RequestBudget(clock, 15_000, () => scrapeCostMs) };
}

test("whatever is asked for, the budget holds the cost near 1% of a core and starves no list", async () => {
  for (let seed = 0; seed < 20; seed++) {
    const random = seeded(seed);
    const scrapeMs = random.below(110);
    const { clock, budget } = budgetOf(scrapeMs);
    const lists = Array.from({ length: 2 + random.below(8) }, () => ({
      cache: new Cache(clock, budget.open(1 + random.below(4))),
      costMs: 1 + random.below(random.pick([5, 600])),
      reads: 0,
    }));
    const rounds = 2000;
    for (let round = 0; round < rounds; round++) {
      clock.advance(15_000);
      for (const list of lists) {
        // A version that keeps changing must not get around the budget.
        const rule = { maxAgeMs: 0, version: random.below(20) === 0 ? round : undefined };
        await list.cache.get(rule, async (account) => (account.charge(list.costMs), list.reads++));
      }
    }
    const share = lists.reduce((sum, { costMs, reads }) => sum + costMs * reads, scrapeMs * rounds) / (rounds * 15_000);
    assert.ok(share < 0.01, `seed ${seed}: ${share}`);
    assert.ok(
      lists.every(({ reads }) => reads >= 2),
      `seed ${seed}`,
    );
  }
});

test("a small broker never waits, and a short budget is divided by weight", () => {
  const small = budgetOf(10);
  const account = small.budget.open();
  for (let round = 0; round < 100; round++) {
    small.clock.advance(15_000);
    account.charge(60);
    assert.equal(account.debtMs, 0);
  }
  const { clock, budget } = budgetOf(500);
  const [light, heavy] = [budget.open(1), budget.open(3)];
  light.charge(80 + 1000);
  heavy.charge(1000);
  clock.advance(10 * 15_000);
  assert.deepEqual([light.debtMs, heavy.debtMs], [950, 850]);
});

test("callers of a cache share one request, and a failure is not kept", async () => {
  const cache = new Cache(fakeClock());
  let reads = 0;
  const get = () =>
    cache.get({ maxAgeMs: 1000 }, async () => (++reads === 1 ? Promise.reject(new Error("down")) : reads));
  await assert.rejects(Promise.all([get(), get()]));
  assert.deepEqual(await Promise.all([get(), get(), get()]), [2, 2, 2]);
  assert.equal(await get(), 2);
});

test("a dead-letter exchange leads nowhere only by lists that are as new as the queue's settings", () => {
  const listing = (listedMs, items) => ({ listedMs, items: items.map((item) => ({ vhost: "/", ...item })) });
  const queue = (deadLetterExchange, deadLetterRoutingKey) => ({
    vhost: "/",
    settings: { deadLetterExchange, deadLetterRoutingKey },
  });
  const lists = (listedMs) => ({
    exchanges: listing(listedMs, [{ name: "dlx", type: "topic" }]),
    bindings: listing(listedMs, [
      { source: "dlx", destination: "parked", destinationType: "queue", routingKey: "a.#.z" },
    ]),
  });
  const queues = listing(60_000, [{ name: "parked" }]);
  const routes = new DeadLetterRoutes();
  routes.update({ queues, ...lists(0) });
  assert.equal(routes.leadsNowhere(queue("gone")), false);
  routes.update({ queues, ...lists(60_000) });
  const cases = [
    [queue("gone"), [], true],
    [queue("dlx"), ["parked"], false],
    [queue("dlx", "a.z"), ["parked"], false],
    [queue("dlx", "a.b.c.z"), ["parked"], false],
    [queue("dlx", "a.b"), [], true],
    [queue("", "parked"), ["parked"], false],
    [queue("", "typo"), [], true],
    [queue(""), [], false],
  ];
  for (const [one, ...expected] of cases) assert.deepEqual([routes.targetsOf(one), routes.leadsNowhere(one)], expected);
});
