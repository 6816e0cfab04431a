/** Random rules on random labels, with Prometheus's own relabelling of targets as the oracle. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { relabel } from "../../src/process/relabel/config.js";
import { Rules } from "../../src/process/relabel/rules.js";
import { eventually, seeded } from "../../tools/rig/basics.js";
import { configFile, program } from "../../tools/rig/programs.js";

const RULE_LISTS = 100;
const TARGETS_EACH = 30;
const NAMES = ["la", "lb", "lc", "l_x", "l_y"];
const PIECES = ["a", "b", "ab", "A", ".", "-", ";", "1", "42", " ", "\u00a0", "\n", "é", "ß", "İ", "Σ", "🐇", "$1"];
const PATTERNS = String.raw`(.*) (.+) (a|ab)(.*) (.*?)(b*) ([a-z]+)\..* (?i)(a+)(.*) (?P<w>\w*)(\W.*)? ([^;]*);(.*)
  ([[:alpha:]]+).* (\pL*)(.*) \Q.\E(.*) (.*)\s(.*) (\d{1,2})?(.*)\z .*a.* a|b (.)(.)?.* ^(a.*)$ (?-s:.*) (?m)(.*)$\n?.* .*\b(\w+) ()`.split(
  /\s+/,
);
const TEMPLATES = ["$1", "${1}_x", "$1_x", "$2$1", "$0", "$w", "${w}!", "$$", "$", "$9", "$01", "${}", "$1é", "x", ""];

/** Only labels that start with `l` are touched, so that a target keeps its address. */
function randomRule({ pick, below }) {
  const input = { source_labels: Array.from({ length: below(3) }, () => pick(NAMES)) };
  const joined = { ...input, separator: pick([";", ";", "", "--"]) };
  const matching = { ...joined, regex: pick(PATTERNS) };
  const target_label = pick(NAMES);
  return pick([
    { ...matching, target_label, replacement: pick(TEMPLATES) },
    { ...matching, target_label, replacement: pick(TEMPLATES) },
    { ...matching, target_label },
    { ...joined, regex: "(a|b|)(.*)", target_label: "l$1", replacement: "$2" },
    { ...matching, action: pick(["keep", "drop"]) },
    { ...input, action: pick(["keepequal", "dropequal", "dropequal"]), target_label },
    { ...joined, action: pick(["lowercase", "uppercase"]), target_label },
    { ...joined, action: "hashmod", modulus: 1 + below(100_000), target_label },
    { action: "labelmap", regex: pick(["l_(.)", "l([ab])"]), replacement: pick(["l$1", "l_${1}"]) },
    { action: "labeldrop", regex: pick(["la", "l[bc]", "l_.*", "l"]) },
    { action: "labelkeep", regex: `[^l].*|${pick(["la|lb", "l_.*", "l."])}` },
  ]);
}

/** By address: the labels that start with `l`, or `undefined` for a target that is dropped. */
function askPrometheus(t, rules, targets) {
  const file = configFile(t, {
    scrape_configs: [{ job_name: "job", static_configs: targets, relabel_configs: rules }],
  });
  // It prints what discovery has found when the time is up, which on a busy machine may be nothing yet.
  return eventually(() => {
    const output = execFileSync(program("promtool"), ["check", "service-discovery", "--timeout=30ms", file, "job"]);
    const found = JSON.parse(String(output));
    assert.equal(found.length, targets.length);
    return new Map(
      found.map(({ discoveredLabels, labels }) => [
        discoveredLabels.__address__,
        labels.job && Object.fromEntries(Object.entries(labels).filter(([name]) => name.startsWith("l"))),
      ]),
    );
  });
}

test("rules do to labels what Prometheus's do", async (t) => {
  const seed = Number(process.env.SEED ?? 1);
  const random = seeded(seed);
  const outcomes = { dropped: 0, changed: 0 };
  for (let list = 0; list < RULE_LISTS; list++) {
    const rules = Array.from({ length: 1 + random.below(5) }, () => randomRule(random));
    const targets = Array.from({ length: TARGETS_EACH }, (_, index) => ({
      targets: [`target-${index}:1`],
      labels: Object.fromEntries(NAMES.map((name) => [name, random.text(PIECES, 3)]).filter(([, value]) => value)),
    }));
    const expected = await askPrometheus(t, rules, targets);
    const ours = new Rules(relabel.parse(rules));
    for (const {
      targets: [address],
      labels,
    } of targets) {
      const after = ours.apply({ name: "m", labels }, { service: "job", instance: address });
      assert.deepEqual(after?.labels, expected.get(address), JSON.stringify({ seed, labels, rules }));
      if (!after) outcomes.dropped++;
      else if (after.labels !== labels) outcomes.changed++;
    }
  }
  assert.ok(outcomes.dropped > RULE_LISTS && outcomes.changed > RULE_LISTS, JSON.stringify(outcomes));
});
