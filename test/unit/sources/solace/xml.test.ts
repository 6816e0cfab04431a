import assert from "node:assert/strict";
import { test } from "node:test";
import { escapeXml, findAll, numberOf, textOf } from "../../../../src/sources/solace/xml/element.js";
import { MalformedXml, parseXml } from "../../../../src/sources/solace/xml/parse.js";
import { seeded } from "../../../../tools/rig/basics.js";

const parse = async (xml) => (await parseXml([Buffer.from(xml)])).root;

test("any name survives any cutting of the stream", async () => {
  const random = seeded(4);
  for (let run = 0; run < 200; run++) {
    const names = Array.from({ length: 5 }, () =>
      random.text(["a", " ", "<", ">", "&", "&amp;", '"', "'", "é", "🐇", "-", "0"], 8),
    );
    const bytes = Buffer.from(
      `<r>\n${names.map((name) => ` <q>\n  <name>${escapeXml(name)}</name>\n </q>\n`).join("")}</r>\n`,
    );
    const chunks = [];
    for (let from = 0; from < bytes.length;) chunks.push(bytes.subarray(from, (from += 1 + random.below(20))));
    const taken = [];
    const { root } = await parseXml(chunks, { path: "r/*", take: (element) => taken.push(textOf(element, "name")) });
    assert.deepEqual(taken, names);
    assert.deepEqual(findAll(root, "q"), []);
  }
});

test("expands the five entities and character references, and nothing else", async () => {
  const root = await parse(`<!DOCTYPE r [<!ENTITY own "boom"> <!ENTITY file SYSTEM "synthetic.txt">]>
    <r><a>&own;&file;&nbsp;&AMP;</a><b>&lt;&gt;&quot;&apos;&amp;lt;&#65;&#x1F407;&#xD800;&#99999999;</b><c><![CDATA[&lt;<]]></c></r>`);
  assert.equal(textOf(root, "a"), "&own;&file;&nbsp;&AMP;");
  assert.equal(textOf(root, "b"), `<>"'&lt;A🐇\uFFFD\uFFFD`);
  assert.equal(textOf(root, "c"), "&lt;<");
});

test("bytes that are not UTF-8 and control characters cost only themselves", async () => {
  const { root } = await parseXml([Buffer.from("<r><a>x\xff\x01y</a><b>7</b></r>", "latin1")]);
  assert.equal(textOf(root, "a"), "x\uFFFD\x01y");
  assert.equal(numberOf(root, "b"), 7);
});

test("what is no number is absent, never 0", async () => {
  const read = async (text) => numberOf(await parse(`<r><a>${text}</a></r>`), "a");
  for (const text of ["-", "N/A", "", "  ", "%", "0x10", "Infinity", "12 MB"])
    assert.equal(await read(text), undefined, text);
  const numbers = { "0": 0, "0.00": 0, " 42% ": 42, "6.00815e-05": 6.00815e-5, "18446744073709551615": 2 ** 64 };
  for (const [text, value] of Object.entries(numbers)) assert.equal(await read(text), value);
});

test("refuses XML that is cut off, mismatched, too deep or without end", async () => {
  const endless = [`<r><!-- ${"> ".repeat(1 << 20)}--></r>`, `<r>${"x".repeat(2 << 20)}</r>`];
  for (const xml of [
    "",
    "text",
    "<r><a>1</a>",
    "<r><a>1</b></r>",
    "<r><a",
    "<a>".repeat(200) + "</a>".repeat(200),
    ...endless,
  ]) {
    await assert.rejects(parse(xml), MalformedXml, xml.slice(0, 20));
  }
});
