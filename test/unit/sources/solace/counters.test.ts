import assert from "node:assert/strict";
import { test } from "node:test";
import { seeded } from "../../../../tools/rig/basics.js";
import { endpointCounters } from "../../../../tools/simulators/solace/object-replies.js";
import { queue, vpn } from "../../../../tools/simulators/solace/simulator.js";
import { answerV2 } from "../../../../tools/simulators/solace/v2.js";
import { startRig } from "../../../support/solace-rig.js";

const SEEDS = Number(process.env.SEEDS ?? 1);
const MINUTE = 60_000;
const NO_EXPORT = { exporter: false };
const SILENT = "reject-msg-to-sender-on-discard";
/** Every number in the reply to `show queue * stats`, whether or not the gateway reads it. */
const FIELDS = Object.entries(endpointCounters(queue(""))).flatMap(([field, value]) => (value === 0 ? field : []));

const many = (count, more = () => ({})) =>
  Array.from({ length: count }, (_, index) => queue(`q${index}`, { spooled: index, ...more(index) }));
const v1Listings = (rig, command = "queue") => rig.asked(command).filter(({ fields }) => "stats" in fields);
const v2Listings = (rig) => rig.asked("v2").filter(({ body }) => body.includes("spooledMsgCount"));
const counterLines = async (rig) => (await rig.page()).match(/^(?:broker|solace)_queue_\w+_total\{.*$/gm).sort();

/** A gateway that may use SEMP v2, and one that always lists in full, on brokers with the same objects. */
async function startPair(t, state, settings = {}) {
  const lean = await startRig(t, state, settings, NO_EXPORT);
  const full = await startRig(t, { ...state, lacks: ["v2"] }, settings, NO_EXPORT);
  const compareRound = async () => {
    for (const rig of [lean, full]) await rig.round(MINUTE);
    const lines = await counterLines(lean);
    assert.deepEqual(lines, await counterLines(full));
    return lines;
  };
  await compareRound();
  lean.solace.requests.length = 0;
  return { lean, compareRound };
}

for (let seed = 1; seed <= SEEDS; seed++) {
  test(`each collection of a large broker has the counters of a full listing (seed ${seed})`, async (t) => {
    const random = seeded(seed);
    const vpns = [vpn("default"), vpn("#other/one")];
    const [queues, topicEndpoints] = [0, 1].map(() => many(900, () => ({ vpn: random.pick(vpns).name })));
    const { lean, compareRound } = await startPair(t, { vpns, queues, topicEndpoints });
    let lines;
    for (let round = 0; round < 4; round++) {
      if (round === 2) vpns.push(vpn("late"));
      for (const endpoints of [queues, topicEndpoints]) {
        // A queue is deleted, declared again under its name, or new. None has a depth or a rate that would show it.
        const [, again] = [0, 1].map(() => endpoints.splice(random.below(endpoints.length), 1)[0]);
        const info = { [SILENT]: random.pick(["Yes", "No"]) };
        endpoints.push(queue(again.name, { vpn: again.vpn }), queue(`new${round}`, { vpn: vpns.at(-1).name, info }));
        random.pick(endpoints).info[SILENT] = "No";
        for (const field of FIELDS) {
          for (const one of [random.pick(endpoints), random.pick(endpoints.slice(-3))])
            one.stats[field] = endpointCounters(one)[field] + 1 + random.below(3);
        }
        Object.assign(random.pick(endpoints), { spooled: 0, stats: {} });
      }
      lines = await compareRound();
    }
    assert.ok(lines.some((line) => /^solace_queue_\w*lost\w*\{.* [1-9]/.test(line)));
    assert.deepEqual([v1Listings(lean), v1Listings(lean, "topic-endpoint"), lean.problems()], [[], [], []]);
  });
}

test("SEMP v2's counters cost one request more than SEMP v1's, and only the wanted VPNs are asked", async (t) => {
  const state = { vpns: [vpn("default"), vpn("other")], queues: many(800) };
  for (const [settings, expected] of [
    [{}, [1, 8 + 1]],
    [{ vhosts: ["default"] }, [0, 8]],
  ]) {
    const { lean, compareRound } = await startPair(t, state, settings);
    await compareRound();
    const namings = lean.asked("v2").filter(({ body }) => body.endsWith("select=msgVpnName"));
    assert.deepEqual([namings.length, v2Listings(lean).length], expected);
  }
});

test("counters come from SEMP v1 where SEMP v2 would take many more requests", async (t) => {
  const vpns = Array.from({ length: 20 }, (_, index) => vpn(`v${index}`));
  for (const [state, settings] of [
    [{ vpns, queues: many(800, (index) => ({ vpn: `v${index % 20}` })) }, {}],
    [{ queues: many(800) }, { page_size: 400 }],
  ]) {
    const { lean, compareRound } = await startPair(t, state, settings);
    await compareRound();
    assert.deepEqual(v2Listings(lean), []);
  }
});

/** Makes the broker send `change(objects)` in place of the objects of each page of SEMP v2's counters. */
function changeCounterPages({ state }, change) {
  state.intercept = ({ command, body }) => {
    if (command !== "v2" || !body.includes("spooledMsgCount")) return undefined;
    const { json } = answerV2(state, body);
    return JSON.stringify({ ...json, data: change(json.data) });
  };
}

test("counters come from SEMP v1 at once if SEMP v2 leaves one out", async (t) => {
  const queues = many(800);
  const { lean, compareRound } = await startPair(t, { queues });
  for (const [field, attribute] of [
    ["total-bytes-spooled", "spooledByteCount"],
    ["spool-shutdown-discard", "disabledDiscardedMsgCount"],
  ]) {
    changeCounterPages(lean, (objects) => objects.map((object) => ({ ...object, [attribute]: undefined })));
    queues[700].stats[field] = 1000;
    // SEMP v2 is tried again after an hour.
    lean.clock.advance(60 * MINUTE);
    lean.solace.requests.length = 0;
    await compareRound();
    assert.deepEqual([v2Listings(lean).length, v1Listings(lean).length], [8, 8], attribute);
  }
  lean.solace.requests.length = 0;
  await compareRound();
  assert.deepEqual(v2Listings(lean), []);
});

test("counters come from SEMP v1 if SEMP v2 keeps leaving out a queue", async (t) => {
  const { lean, compareRound } = await startPair(t, { queues: many(800) });
  changeCounterPages(lean, (objects) => objects.filter(({ queueName }) => queueName !== "q5"));
  await lean.round(MINUTE);
  await compareRound();
  lean.clock.advance(60 * MINUTE);
  await compareRound();
});

test("a listing of counters that fails midway is dropped, and the next has every increment", async (t) => {
  const queues = many(800);
  const { lean, compareRound } = await startPair(t, { queues });
  for (const one of queues) one.spooled++;
  lean.state.intercept = ({ body }) => (/spooledMsgCount.*cursor=/.test(body) ? 503 : undefined);
  await lean.round(MINUTE);
  assert.deepEqual(lean.problems(), ["queue_stats: WALK_INCOMPLETE"]);
  lean.state.intercept = undefined;
  await compareRound();
});
