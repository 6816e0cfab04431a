import assert from "node:assert/strict";
import { test } from "node:test";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { relabel } from "../../../src/process/relabel/config.js";
import { Rules } from "../../../src/process/relabel/rules.js";
import { seeded } from "../../../tools/rig/basics.js";
import { configFile } from "../../../tools/rig/programs.js";

const applied = (rules, labels) =>
  new Rules(parseConfig({ relabel: rules }).relabel).apply({ name: "m", labels }, { service: "s", instance: "i" })
    ?.labels;

test("a bad rule, pattern or template is refused with its line", (t) => {
  for (const [rule, message] of [
    ["{ regex: '(?=a)', action: drop }", /regex: is not a valid RE2 pattern/],
    ["{ regex: '(a', action: drop }", /regex: .*missing closing \)/],
    ["{ action: remove }", /action: expected one of replace/],
    ["{ source_labels: [a] }", /target_label: is required for the action replace/],
    ["{ action: hashmod, target_label: a }", /modulus: is required/],
    ["{ action: labeldrop, source_labels: [a] }", /source_labels: has no meaning/],
    ["{ action: keepequal, target_label: a, regex: b }", /regex: has no meaning/],
    ["{ action: lowercase, target_label: $1 }", /target_label: must give a label's name/],
    ["{ action: labelmap, replacement: '$1 x' }", /replacement: must give a label's name/],
    ["{ target_label: a, replacement: '${1' }", /replacement: has a \$\{/],
    ["{ target_label: instance }", /only a scrape.s own rules/],
  ]) {
    const file = configFile(t, `host: false\nrelabel:\n  - { target_label: a }\n  - ${rule}\n`);
    assert.throws(() => loadConfig(file), new RegExp(`:4: relabel\\[1\\].*${message.source}`), rule);
  }
});

test("templates follow Go, and a variable of the environment still works in one", (t) => {
  process.env.RULE_TEST_SITE = "eu";
  t.after(() => delete process.env.RULE_TEST_SITE);
  const rule = (replacement) => [{ source_labels: ["a"], regex: "(?P<w>x)(y)?", target_label: "b", replacement }];
  for (const [template, expected] of [
    ["${1}_x", "x_x"],
    ["$1_x", undefined],
    ["$w/${w}/$0/$2/$9/$01", "x/x/x///"],
    ["$$1 $", "$1 $"],
    ["$constructor.", "."],
    ["${RULE_TEST_SITE}-$1", "eu-x"],
  ]) {
    assert.equal(applied(rule(template), { a: "x" }).b, expected, template);
  }
});

test("hashmod gives Prometheus's shard", () => {
  const rule = { source_labels: ["a"], action: "HashMod", modulus: 1000, target_label: "b" };
  assert.equal(applied([rule], { a: "baz" }).b, "976");
});

test("labels that a rule sets or keeps stay as OTLP spells them", () => {
  const rules = [{ source_labels: ["cpu_mode"], action: "uppercase", target_label: "cpu_mode" }];
  assert.deepEqual(applied(rules, { "cpu.mode": "idle", "a.b": "1" }), { "cpu.mode": "IDLE", "a.b": "1" });
});

test("a pattern that backtracks without end elsewhere is answered", () => {
  const rule = { source_labels: ["a"], regex: "(a+)+b", action: "keep" };
  assert.equal(applied([rule], { a: "a".repeat(50_000) }), undefined);
});

test("series that share their labels come out as each would by itself", () => {
  const random = seeded(2);
  const names = ["__name__", "a", "b"];
  const origin = { service: "s", instance: "i" };
  const randomRule = () => {
    const input = { source_labels: [random.pick(names), random.pick(names)].slice(random.below(2)) };
    const regex = random.pick(["(x).*", ".*(y)", "(.*)", "(a|__name__)", "(none)"]);
    const target_label = random.pick([...names, "$1"]);
    return random.pick([
      { ...input, regex, target_label, replacement: random.pick(["$1", "x", ""]) },
      { ...input, regex, action: random.pick(["keep", "drop", "drop"]) },
      { ...input, action: random.pick(["dropequal", "lowercase"]), target_label: random.pick(names) },
      { action: "labelmap", regex, replacement: random.pick(names) },
      { action: "labeldrop", regex },
    ]);
  };
  for (let round = 0; round < 1500; round++) {
    const rules = relabel.parse(Array.from({ length: 1 + random.below(3) }, randomRule));
    const labels = { a: random.pick(["x", "y"]), b: random.pick(["x", "y", ""]) };
    const sharing = new Rules(rules);
    for (const name of random.shuffled(["x", "y", "xy", "Z"])) {
      const alone = new Rules(rules).apply({ name, labels }, origin);
      assert.deepEqual(sharing.apply({ name, labels }, origin), alone, JSON.stringify({ name, labels, rules }));
    }
  }
});
