/** Seeded fuzzing of what reads a Solace broker's text. A hang fails by the test's timeout. FUZZ_RUNS makes it longer. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { SolaceDialect } from "../../../../src/sources/solace/log-dialect.js";
import { readReply, SempError } from "../../../../src/sources/solace/semp/reply.js";
import { endpoints } from "../../../../src/sources/solace/semp/requests.js";
import { parsePages } from "../../../../src/sources/solace/semp/parsed-page.js";
import { v2Forms } from "../../../../src/sources/solace/semp/v2-forms.js";
import { readV2Reply } from "../../../../src/sources/solace/semp/v2-reply.js";
import { elementOf } from "../../../../src/sources/solace/xml/element.js";
import { Templates } from "../../../../src/sources/solace/xml/templates.js";
import { MalformedXml, parseXml } from "../../../../src/sources/solace/xml/parse.js";
import { fakeClock, seeded } from "../../../../tools/rig/basics.js";
import { answer } from "../../../../tools/simulators/solace/answer.js";
import { initialState, queue } from "../../../../tools/simulators/solace/state.js";
import { readRequest } from "../../../../tools/simulators/solace/xml.js";

const RUNS = Number(process.env.FUZZ_RUNS ?? 300);
const MARKUP = [
  "<",
  ">",
  "/>",
  "</q>",
  "<q>",
  "<q/>",
  "</q >",
  "<!--",
  "-->",
  "<![CDATA[",
  "]]>",
  "<?",
  "?>",
  '"',
  "&#",
  " a='",
  "\0",
  "é",
  "</g><g>",
  "</g><h>",
];
const pick = (random, items) => items[random.below(items.length)];

function mutated(random, text, pieces, times) {
  for (let left = times; left > 0; left--) {
    const [at, other] = [random.below(text.length), random.below(text.length)];
    const piece = pick(random, [pick(random, pieces), "", text.slice(other, other + random.below(200))]);
    text = text.slice(0, at) + piece + text.slice(at + pick(random, [0, 0, random.below(30)]));
  }
  return text;
}

function cut(random, text) {
  const [bytes, chunks, most] = [Buffer.from(text), [], pick(random, [40, 700, 1e6])];
  for (let from = 0; from < bytes.length;) chunks.push(bytes.subarray(from, (from += 1 + random.below(most))));
  return chunks;
}

test("remembered templates read exactly what the XML parser reads", async () => {
  const random = seeded(17);
  const plain = ({ name, raw, children }) => [name, children.length > 0 ? children.map(plain) : String(raw)];
  const value = () => random.text(["", "0", "7", "99999999", "-", "é", "&amp;", " ", ">", "Up"], 3);
  const object = () => {
    const flows = "<f><n>x</n></f>".repeat(random.below(3));
    return `\n <q><n>${value()}</n>${pick(random, ["<o/>", `<o>${value()}</o>`, ""])}<i>\n<d>${value()}</d>${flows}</i></q>`;
  };
  const templates = new Templates();
  let matched = 0;
  const counting = {
    match: (...given) => ((found) => ((matched += found ? 1 : 0), found))(templates.match(...given)),
    learn: (...given) => templates.learn(...given),
    get end() {
      return templates.end;
    },
  };
  for (let run = 0; run < RUNS; run++) {
    const group = (name) => `<${name}>${Array.from({ length: random.below(30) }, object).join("")}</${name}>`;
    const xml = mutated(random, `<r>${group("g")}${group("h")}</r>`, MARKUP, random.below(3));
    const read = async (more) => {
      const taken = [];
      try {
        const { root } = await parseXml(cut(random, xml), {
          path: "r/*/q",
          take: (one) => taken.push(plain(one)),
          ...more,
        });
        return { taken, rest: root.children.map(({ name }) => name) };
      } catch (error) {
        assert.ok(error instanceof MalformedXml, error);
        return "malformed";
      }
    };
    assert.deepEqual(await read({ templates: counting }), await read(), xml);
  }
  assert.ok(matched > RUNS);
});

test("a damaged SEMP reply gives values or a named problem", async () => {
  const random = seeded(18);
  const { v1, objects, key } = endpoints("queue", "detail");
  const request = v1("*", 3);
  const whole = answer(
    initialState({ queues: ["a", "b", "c", "d"].map((name) => queue(name)) }),
    readRequest(request.body),
  );
  const outcomes = new Set();
  for (let run = 0; run < RUNS; run++) {
    const xml = cut(
      random,
      mutated(random, whole, [...MARKUP, "</queue>", "<more-cookie>", "1e999"], 1 + random.below(3)),
    );
    const { problem, parsed, cookie } = await parsePages({
      pages: [xml],
      request,
      objects,
      columns: { table: "queue", texts: key },
    });
    outcomes.add(problem?.code ?? "ok");
    assert.ok(problem || (parsed[0].values.length < 200 && (cookie === undefined || /<show>/.test(cookie))));
  }
  assert.deepEqual([...outcomes].sort(), ["SEMP_BAD_REPLY", "ok"]);
});

test("a SEMP reply without end is refused after a few megabytes", async () => {
  for (const piece of ["<a/>", "<!---->", "<a>", "x", ">", "<", '<a b="', "<![CDATA[]]>", "<?a?>", "</queue>"]) {
    let sent = 0;
    function* endless() {
      yield Buffer.from("<rpc-reply><rpc><show><queue><queues>");
      for (const chunk = Buffer.from(piece.repeat(65_536 / piece.length)); sent < 8e6; sent += chunk.length)
        yield chunk;
    }
    await assert.rejects(
      readReply(endless(), endpoints("queue", "stats").v1("*", 1), { path: "queues/queue", take() {} }),
      SempError,
    );
    assert.ok(sent < 4e6, piece);
  }
});

test("any JSON from SEMP v2 gives objects or a named problem", () => {
  const random = seeded(19);
  const names = [
    "data",
    "meta",
    "collections",
    "paging",
    "error",
    "status",
    "counter",
    "msgs",
    "queueName",
    "__proto__",
    "toString",
  ];
  const some = (depth) => Array.from({ length: random.below(4) }, () => any(depth - 1));
  const any = (depth) =>
    pick(random, [
      () => null,
      () => 1,
      () => "x",
      () => true,
      ...(depth > 0 ? [() => some(depth), () => object(depth)] : []),
    ])();
  const object = (depth) => Object.fromEntries(some(depth).map((value) => [pick(random, names), value]));
  let read = 0;
  for (let run = 0; run < RUNS; run++) {
    try {
      const { objects } = readV2Reply(200, { data: some(4), meta: {}, ...object(4) }, "GET");
      for (const { convert } of Object.values(v2Forms)) read += objects.map((one) => elementOf(convert(one))).length;
    } catch (error) {
      assert.ok(error instanceof SempError, error);
    }
  }
  assert.ok(read > RUNS);
});

test("any log line, however long, gives at most a short event and subject", () => {
  const random = seeded(20);
  const dialect = new SolaceDialect(fakeClock());
  const lines = [
    "<158>Jan  1 00:00:01 mq event: VPN: VPN_AD_MSG_SPOOL_HIGH: v - Message VPN (4) Queue a b message spool threshold",
    "2027-01-01T00:00:01+0900 <local3.warning> mq tagINFO: SYSTEM: SYSTEM_NTP_SERVER_DOWN: - - server 192.0.2.1:123",
    "event: SYSTEM: SYSTEM_CLUSTERING_LINK_UP: - - Cluster c link to node 'far' is up",
    "event: SYSTEM: SYSTEM_SERVICE_LISTEN_PORT_DISABLE: - - SMF listen port 55555",
    '{"scope":"SYSTEM","event":"SYSTEM_LINK_PATH_TO_DISK_ARRAY_DOWN","msg":"- - 1:0:0:1"}',
  ];
  const words = [" ", ": ", "a", "a.", "1/", "Queue ", "link ", "_HIGH", "(", "[", "port", "Client username "];
  let subjects = 0;
  for (let run = 0; run < RUNS * 2; run++) {
    const long = pick(random, words).repeat(pick(random, [1, 1, 60_000]));
    const line = mutated(random, pick(random, lines), [...words, long, long], random.below(4));
    const unwrapped = dialect.unwrap(line, undefined);
    const { event = "", subject } = dialect.parse(unwrapped?.message ?? line, unwrapped, false).match ?? {};
    assert.ok([event, ...Object.values(subject ?? {})].every((text) => text.length <= 256));
    if (subject) subjects++;
  }
  assert.ok(subjects > RUNS / 2);
});
