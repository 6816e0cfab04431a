import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { sameConfig } from "../../../src/schema/compare.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { faultsOf, setVariables } from "../../support/config.js";
import { configFile } from "../../../tools/rig/programs.js";

const withPassword = (typed) => `brokers:\n  - type: solace\n    username: monitor\n    password: ${typed}\n`;
const load = (t, text) => loadConfig(configFile(t, text));

test("a file of comments, and empty sections, give the defaults", (t) => {
  setVariables(t, {});
  for (const text of ["{}", "# nothing\n", "---\n", "server:\nhost:\nlabels:\nbrokers:\nexporters:\nlimits:\n"])
    assert.deepEqual(load(t, text), parseConfig({}));
});

test("a byte order mark, CRLF, CR and tabs after colons change nothing", (t) => {
  const text = `# Orders\ninterval: 30s\n${withPassword("abc")}`;
  for (const saved of [
    `\uFEFF${text}`,
    text.replaceAll("\n", "\r\n"),
    text.replaceAll("\n", "\r"),
    text.replaceAll(": ", ":\t"),
  ])
    assert.ok(sameConfig(load(t, saved), load(t, text)));
});

for (const [text, pick, expected] of [
  ["interval: 15", (c) => c.interval, 15_000],
  ["interval: 1m30s", (c) => c.interval, 90_000],
  ["interval: 2 Minutes", (c) => c.interval, 120_000],
  ["backlog: { max_size: 1.5Gi }", (c) => c.backlog.max_size, 1.5 * 2 ** 30],
  ["limits: { max_series: 5_000 }", (c) => c.limits.max_series, 5000],
  ["host: false", (c) => c.host, false],
  ["host: off", (c) => c.host, false],
  ["host: true", (c) => c.host, { root: "/" }],
  ["labels: { rack: 1.10, live: no }", (c) => c.labels, { rack: "1.10", live: "no" }],
  ["server: { listen: 9000 }", (c) => c.server.listen, { host: "127.0.0.1", port: 9000 }],
  ['server: { listen: ":9000" }', (c) => c.server.listen, { host: "0.0.0.0", port: 9000 }],
  ['server: { listen: "[::1]:9000" }', (c) => c.server.listen, { host: "::1", port: 9000 }],
  ["brokers: [{ type: RabbitMQ, node: 01 }]", (c) => [c.brokers[0].type, c.brokers[0].node], ["rabbitmq", "01"]],
  ["brokers: [{ type: lavinmq, url: localhost:1234 }]", (c) => c.brokers[0].url, "http://localhost:1234"],
  ["brokers: [{ type: lavinmq, vhosts: / }]", (c) => c.brokers[0].vhosts, ["/"]],
  ["brokers: [&a { type: solace, node: a, cluster: c }, { <<: *a, node: b }]", (c) => c.brokers[1].cluster, "c"],
]) {
  test(`reads ${text}`, (t) => assert.deepEqual(pick(load(t, text)), expected));
}

for (const [text, expected] of [
  ["server:\n\tlisten: 9000", /^2: .*tab/],
  ["interval: 15s\nnaming: both\ninterval: 30s", /^3: .*given twice/],
  ["interval: 15s\n---\ninterval: 30s", /^2: a second document/],
  ["- type: lavinmq", /expected keys with values/],
  ["", /the file is empty/],
  ["```yaml\ninterval: 15s\n```", /^1: .*Markdown fence/],
  ["interval:\u00A015s\nnaming: both", /^1: .*no-break space/],
  ["checks: { queuewithoutconsumer: false }", /did you mean "QueueWithoutConsumers"/],
  ["exporters: [{ type: otlp, tls: { key_file: brokerscope.yaml } }]", /tls.cert_file: is required/],
  ["interval:", /^1: interval: has no value/],
  ["interval: 500ms", /1s at least/],
  ["interval: 15000", /seconds or milliseconds/],
  ["interval: 30d", /24d at most/],
  ["interval: soon", /expected a duration/],
  ["scrape_interval: 15s", /did you mean "interval"/],
  ["zzz: 1", /unknown key; the nearest is "\w+", of: interval/],
  ["backlog: { max_size: 512 }", /size with its unit/],
  ["limits: { max_series: 5.000 }", /expected a number/],
  ["workers: 0", /^1: workers: must be at least 1/],
  ["server: { listen: 127.0.0.1 }", /expected host:port/],
  ['server: { token: "" }', /must not be empty/],
  ["server:\n  tls:\n    cert_file: a.pem\n    key_file: a.pem", /^3: server.tls.cert_file: .*a.pem does not exist/],
  ["brokers:\n  type: lavinmq", /^1: brokers: expected a list/],
  ["brokers: [{ node: a }]", /type: is required; expected one of lavinmq, rabbitmq, solace/],
  ["brokers: [{ type: solace, url: solace-a:943 }]", /has no scheme/],
  ["brokers: [{ type: lavinmq, url: amqp://mq:5672 }]", /not amqp:/],
  ["brokers:\n  - type: lavinmq\n    vhosts: a, b", /^3: .*expected a list/],
  ["brokers:\n  - type: lavinmq\n  - type: lavinmq", /^3: brokers\[1\]: has the same identity .* as brokers\[0\]/],
  ["scrapes: [{ name: host, push: true }]", /same identity .* the host's/],
  ["scrapes: [{ name: brokerscope, push: true }]", /same identity .* the gateway's/],
  ["scrapes: [{ name: a }]", /needs a url/],
  ["scrapes: [{ name: a, url: localhost:1, push: true }]", /both a url and push/],
  ["scrapes: [{ name: a, push: true, bearer_token: b }]", /set server.token/],
  ['server: { listen: ":9464" }\nscrapes: [{ name: a, push: true }]', /^2: .*set server.token/],
  ["labels: { broker_role: a }", /labels.broker_role: the gateway sets/],
  ["labels: { a.b: x, a_b: y }", /same Prometheus label as a.b/],
  ["labels: { __name__: x }", /starts with a letter/],
  ["exporters: [{ type: otlp, name: a }, { type: otlp, name: a }]", /exporters\[0\] has this name too/],
  ["shard: { index: brokerscope-3, count: 3 }", /must be below count/],
  ["shard: { index: brokerscope-6d4f7-x9k2p, count: 3 }", /name that ends in one/],
]) {
  test(`names the cause in ${JSON.stringify(text)}`, (t) => assert.match(faultsOf(configFile(t, text))[0], expected));
}

test("a file that is missing or not UTF-8 is refused by that cause", (t) => {
  const file = join(temporaryDirectory(t), "a.yaml");
  assert.match(faultsOf(file)[0], /does not exist/);
  writeFileSync(file, Buffer.from("\uFEFFinterval: 15s", "utf16le"));
  assert.match(faultsOf(file)[0], /not UTF-8/);
});

test("faults of every kind are listed at once, in the order of their lines", (t) => {
  const text =
    "naming: nativ\nbrokers:\n  - type: solace\n  - type: solace\nintervall: 5s\nworkers: ${UNSET_WORKERS}\n";
  assert.deepEqual(
    faultsOf(configFile(t, text)).map((fault) => fault.replace(/(not set).*/, "$1")),
    [
      '1: naming: expected one of normalized, native, both; did you mean "native"?',
      `4: brokers[1]: has the same identity (solace/${hostname()}) as brokers[0]: give it its own node`,
      '5: intervall: unknown key; did you mean "interval"?',
      "6: workers: the variable UNSET_WORKERS is not set",
    ],
  );
});

test("a password is taken as it was typed", (t) => {
  for (const typed of ["007", "1e3", "0x1F", "true", "pa$$word", "$ecret", "a#b", "12345678901234567890123", "a b"])
    assert.equal(load(t, withPassword(typed)).brokers[0].password.reveal(), typed);
  assert.equal(load(t, withPassword('"a #b" # note')).brokers[0].password.reveal(), "a #b");
  assert.equal(load(t, withPassword("a$${b}")).brokers[0].password.reveal(), "a${b}");
});

test("a password that YAML would change is refused without being shown", (t) => {
  const typed = ["a #zq", "a # zq", "#zq", "*zq", "!zq", "!zq a", "&zq", "&zq a", "@zq", "{zq}", "zq: a", '"\\zq"'];
  const files = [
    ...[...typed, "|zq", "'zq", "a${zq}", "a${zq"].map(withPassword),
    "brokers: [{ type: solace, password: a,zq }]",
    "brokers: [{ type: solace, password:zq }]",
    "brokers: [{ type: solace, headers: { key: a,zq } }]",
    "brokers: [{ type: solace, pasword: zq }]",
    "brokers: [{ type: solace, url: 'https://me:zq@solace' }]",
  ];
  for (const text of files) assert.doesNotMatch(faultsOf(configFile(t, text)).join(), /zq/, text);
});

test("any password, typed bare, is either read whole or refused unseen", (t) => {
  const random = seeded(1);
  const file = join(temporaryDirectory(t), "a.yaml");
  let read = 0;
  for (let round = 0; round < 500; round++) {
    const signs = () => random.text([..."$#{}[]&*!|>%@`:,-? \\0~"], 3);
    const typed = `${signs()}zq${signs()}zq${signs()}`.trim();
    writeFileSync(file, withPassword(typed));
    let revealed;
    try {
      revealed = loadConfig(file).brokers[0].password.reveal();
    } catch {
      assert.doesNotMatch(faultsOf(file).join(), /zq/, typed);
      continue;
    }
    assert.equal(
      revealed,
      typed.replaceAll("$${", () => "${"),
    );
    read++;
  }
  assert.ok(read > 100);
});

test("references work in values of every kind, and what they bring is only text", (t) => {
  setVariables(t, { N: "3", OFF: "false", KIND: "solace", ODD: "a: [b] #c ${N}\n- d", EMPTY: "" });
  const config = load(
    t,
    `workers: \${N}
interval: \${N}0s
host: \${OFF}
naming: \${UNSET:-native}
labels: { odd: \${ODD}, nested: \${EMPTY:-\${N}}, gone: \${UNSET:-} }
brokers:
  - type: \${KIND}
    username: \${env:KIND}
    password: \${ODD} # from the vault`,
  );
  assert.deepEqual([config.workers, config.interval, config.host, config.naming], [3, 30_000, false, "native"]);
  assert.deepEqual(config.labels, { odd: process.env.ODD, nested: "3" });
  assert.equal(config.brokers[0].password.reveal(), process.env.ODD);
  assert.match(faultsOf(configFile(t, "server: { token: ${EMPTY} }"))[0], /EMPTY is empty/);
});

test("a secret follows its file, and keeps its value while the file is away", (t) => {
  const file = configFile(t, withPassword("${file:password}"));
  const path = join(dirname(file), "password");
  assert.match(faultsOf(file)[0], /^4: .*password does not exist/);
  writeFileSync(path, "first \r\n");
  const config = loadConfig(file);
  const { password } = config.brokers[0];
  assert.equal(password.reveal(), "first ");
  assert.doesNotMatch(JSON.stringify(config) + inspect(config, { depth: 9 }), /first/);
  writeFileSync(path, "second\n");
  assert.equal(password.reveal(), "second");
  assert.ok(sameConfig(config, loadConfig(file)));
  assert.ok(!sameConfig(config, load(t, withPassword("second"))));
  writeFileSync(path, "");
  assert.equal(password.reveal(), "second");
  rmSync(path);
  assert.equal(password.reveal(), "second");
});

test("a file's path may hold a variable", (t) => {
  const directory = temporaryDirectory(t);
  writeFileSync(join(directory, "token"), "abc\n");
  setVariables(t, { CREDENTIALS_DIRECTORY: directory });
  assert.equal(load(t, "server: { token: ${file:${CREDENTIALS_DIRECTORY}/token} }").server.token.reveal(), "abc");
});

test("an empty list of vhosts means all of them, for every broker", () => {
  for (const type of ["lavinmq", "rabbitmq", "solace"])
    assert.equal(parseConfig({ brokers: [{ type, vhosts: [] }] }).brokers[0].vhosts, undefined);
});

test("~/ is the home directory in every path, and another user's is refused", () => {
  const brokers = [{ type: "lavinmq", data_dir: "~/data", logs: { file: "~/mq.log" } }];
  const config = parseConfig({ state_dir: "~/state", host: { root: "~" }, brokers });
  assert.deepEqual(
    [config.state_dir, config.host.root, config.brokers[0].data_dir, config.brokers[0].logs.file],
    ["/state", "", "/data", "/mq.log"].map((rest) => homedir() + rest),
  );
  assert.throws(() => parseConfig({ state_dir: "~mq/state" }), /state_dir: only ~\/ is expanded/);
  assert.throws(() => parseConfig({ server: { token: "${file:~/no-such-token}" } }), {
    message: `server.token: ${homedir()}/no-such-token does not exist`,
  });
});

test("BROKERSCOPE_LISTEN and BROKERSCOPE_TOKEN fill in what the file leaves out", (t) => {
  setVariables(t, { BROKERSCOPE_LISTEN: ":9000", BROKERSCOPE_TOKEN: "a${b}" });
  const serverOf = (file) => {
    const { listen, token } = loadConfig(file).server;
    return [listen.host, listen.port, token.reveal()];
  };
  assert.deepEqual(serverOf(undefined), ["0.0.0.0", 9000, "a${b}"]);
  assert.deepEqual(serverOf(configFile(t, "server: { listen: 9001 }")), ["127.0.0.1", 9001, "a${b}"]);
});
