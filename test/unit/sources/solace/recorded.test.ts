/** Replies that real brokers gave, through the whole gateway. Expected values are read from them by plain text search. */
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SHARED, withoutShared } from "../../../../tools/rig/basics.js";
import { startRig } from "../../../support/solace-rig.js";
import { client, envelope, vpn } from "../../../../tools/simulators/solace/simulator.js";

const FOLDER = join(SHARED, "brokers/solace/recorded/v1");
const MB = 2 ** 20;
const read = (file) => readFileSync(join(FOLDER, file), "utf8");
const field = (xml, name) => new RegExp(`<${name}>([^<]*)<`).exec(xml)?.[1];
const number = (xml, name) => (/^\d/.test(field(xml, name) ?? "") ? Number(field(xml, name)) : undefined);
const blocks = (xml, tag) =>
  xml
    .split("<more-cookie>")[0]
    .split(new RegExp(`<${tag}>(?=\\s*<(?:name|client-address)>)`))
    .slice(1);
const close = (actual, expected, what) =>
  assert.ok(
    actual === expected || Math.abs(actual - expected) <= 1e-9 * expected,
    `${what}: ${actual}, not ${expected}`,
  );

function checkFields(points, xml, labels, fields) {
  for (const [name, source, scale = 1, more] of fields) {
    const value = number(xml, source);
    close(
      points.value(name, { ...labels, ...more }),
      value === undefined ? undefined : value * scale,
      `${name} from ${source}`,
    );
  }
}

const WAYS = [
  ["ingress", "received"],
  ["egress", "sent"],
];
const rateFields = (prefix) =>
  WAYS.flatMap(([direction]) => [
    [`${prefix}.message_rate`, `current-${direction}-rate-per-second`, 1, { direction }],
    [`${prefix}.data_rate`, `current-${direction}-byte-rate-per-second`, 1, { direction }],
    [`${prefix}.message_rate.average`, `average-${direction}-rate-per-minute`, 1, { direction }],
    [`${prefix}.data_rate.average`, `average-${direction}-byte-rate-per-minute`, 1, { direction }],
  ]);
const trafficFields = (prefix) => [
  ...rateFields(prefix),
  ...WAYS.flatMap(([direction, verb]) => [
    [`${prefix}.messages`, `total-client-messages-${verb}`, 1, { direction }],
    [`${prefix}.io`, `total-client-bytes-${verb}`, 1, { direction }],
    [`${prefix}.data.io`, `client-data-bytes-${verb}`, 1, { direction }],
    [`${prefix}.discarded`, `total-${direction}-discards`, 1, { direction }],
  ]),
];

/** Checks each object of a listing, and that there are no others. */
const listing = (tag, labelsOf, fields) => (points, xml) => {
  const objects = blocks(xml, tag);
  for (const object of objects) checkFields(points, object, labelsOf(object), fields);
  assert.equal(
    points.find(fields[0][0], fields[0][3]).length,
    objects.filter((object) => field(object, fields[0][1])).length,
  );
};
const endpoints = (fields) => (points, xml, file) =>
  listing(
    /topic-endpoint|queue/.exec(file)[0],
    (object) => ({ queue: field(object, "name"), vhost: field(object, "message-vpn") }),
    fields,
  )(points, xml);
const vpns = (fields) => listing("vpn", (object) => ({ vhost: field(object, "name") }), fields);
const clients = (fields) =>
  listing("client", (object) => ({ client: field(object, "name"), vhost: field(object, "message-vpn") }), fields);

function spool(points, xml, file) {
  assert.equal(points.value("solace.spool.state", { state: field(xml, "operational-status") }), 1);
  checkFields(points, file.includes("standby") ? "" : xml, {}, [
    ["broker.spool.messages", "total-messages-currently-spooled"],
    ["broker.spool.usage", "current-persist-usage", MB],
    ["broker.queues", "message-spool-entities-used-by-queue"],
    ...[
      ["spool", "current-persist-usage", 1 / number(xml, "max-disk-usage")],
      ["spool_disk", "active-disk-partition-usage", 0.01],
      ["message_count", "message-count-utilization-percentage", 0.01],
      ["spool_files", "spool-files-utilization-percentage", 0.01],
      ["unacked", "delivered-unacked-msgs-utilization-percentage", 0.01],
      ["cache", "current-cache-usage", 1 / number(xml, "max-cache-usage")],
      ["ingress_flows", "ingress-flow-count", 1 / number(xml, "ingress-flows-allowed")],
    ].map(([limit, source, scale]) => ["broker.limit.utilization", source, scale, { limit }]),
  ]);
  if (file.includes("standby")) return;
  for (const limit of [
    "spool",
    "spool_disk",
    "message_count",
    "spool_files",
    "unacked",
    "ingress_flows",
    "egress_flows",
    "endpoints",
  ]) {
    assert.deepEqual(
      points.find("broker.limit.threshold", { limit }).map(({ value }) => value),
      [0.8, 0.6],
      limit,
    );
  }
}

function redundancy(points, xml, file) {
  const role = /standalone/.test(file)
    ? "standalone"
    : /-standby\.|active-active\.backup/.test(file)
      ? "standby"
      : "active";
  assert.equal(points.value("broker.up", { "broker.role": role }), 1);
  const paired = (name, good) => (role === "standalone" ? undefined : Number(field(xml, name) === good));
  assert.equal(points.value("solace.redundancy.up"), paired("redundancy-status", "Up"));
  assert.equal(points.value("solace.mate_link.up", { signal: "hello" }), paired("adb-hello-up", "true"));
}

function version(points, xml, file) {
  assert.equal(points.value("broker.info", { "broker.version": field(xml, "current-load").slice("soltr_".length) }), 1);
  checkFields(points, xml, {}, [["broker.uptime", "total-secs"]]);
  assert.equal(points.value("solace.blade.up"), file.includes("appliance") ? 1 : undefined);
}

function hardware(points) {
  const values = (name) => points.find(`solace.${name}`).map(({ labels, value }) => [labels.slot, value]);
  for (const name of ["blade.up", "blade.flash.ready", "blade.power.up"]) assert.deepEqual(values(name), [["1/3", 1]]);
  assert.deepEqual(values("blade.mate_link.up"), [
    ["1/3", 0],
    ["1/3", 0],
  ]);
  assert.deepEqual(values("disk_path.up"), [
    ["1/7", 0],
    ["1/7", 0],
  ]);
  assert.equal(points.value("solace.power_supplies"), 2);
}

function bridges(points, xml) {
  const enabled = xml.split("<bridge-name>").filter((row) => field(row, "admin-state") === "Enabled");
  assert.deepEqual(
    points.find("broker.link.up").map(({ labels, value }) => [labels.kind, labels.link, labels.vhost, value]),
    enabled.map((row) => ["bridge", row.split("<")[0], field(row, "local-vpn-name"), 1]),
  );
  const share = number(xml, "num-total-bridges") / number(xml, "max-num-total-bridges");
  assert.equal(points.value("broker.limit.utilization", { limit: "bridges" }), share);
}

const whole = (fields) => (points, xml) => checkFields(points, xml, {}, fields);
const DETAIL = [
  ["broker.queue.depth", "num-messages-spooled"],
  ["broker.queue.messages.unacked", "total-delivered-unacked-msgs"],
  ["broker.queue.consumers", "bind-count"],
  ["solace.queue.spool.usage", "current-spool-usage-in-bytes"],
  ["solace.queue.spool.quota", "quota", MB],
];
const STATS = [
  ["broker.queue.messages.published", "total-messages-spooled"],
  ["broker.queue.messages.redelivered", "messages-redelivered"],
  ["solace.queue.spooled", "total-bytes-spooled"],
  ["solace.queue.dead_lettered", "total-ttl-expired-to-dmq-messages", 1, { reason: "expired" }],
];

/** The files of a kind, the request that they answer, and what they must yield. */
const KINDS = [
  [/^bridges/, /<bridge>.*<detail/, bridges],
  [/^redundancy/, /<redundancy>/, redundancy],
  [/^version/, /<version>/, version],
  [/^hardware/, /<hardware>/, hardware],
  [/^message-spool(-detail|\.)/, /<message-spool><detail/, spool],
  [/^queue-detail/, /<queue>.*<detail/, endpoints(DETAIL)],
  [
    /^queue\./,
    /<queue>.*<detail/,
    endpoints([DETAIL[0], ["solace.queue.spool.usage", "current-spool-usage-in-mb", MB]]),
  ],
  [/^topic-endpoint-detail/, /<topic-endpoint>.*<detail/, endpoints(DETAIL)],
  [/^queue-stats/, /<queue>.*<stats/, endpoints(STATS)],
  [/^topic-endpoint-stats/, /<topic-endpoint>.*<stats/, endpoints(STATS)],
  [/^queue-rates/, /<queue>.*<rates/, endpoints(rateFields("solace.queue"))],
  [/^topic-endpoint-rates/, /<topic-endpoint>.*<rates/, endpoints(rateFields("solace.queue"))],
  [/^client/, /<client>.*<stats\/><count/, clients(trafficFields("solace.client"))],
  [
    /^message-vpn(-stats|\.)/,
    /<message-vpn>.*<stats/,
    vpns([["solace.vpn.connections", "connections"], ...trafficFields("solace.vpn.clients")]),
  ],
  [
    /^message-vpn-detail/,
    /<message-vpn>.*<detail/,
    (points) =>
      assert.equal(points.value("broker.limit.threshold", { limit: "vpn_ingress_message_rate", level: "clear" }), 0.75),
  ],
  [
    /^message-spool-vpn/,
    /<message-spool><vpn-name.*<detail/,
    vpns([
      ["solace.vpn.spool.messages", "current-messages-spooled"],
      ["solace.vpn.spool.quota", "maximum-spool-usage-mb", MB],
    ]),
  ],
  [
    /^stats-client/,
    /<stats><client/,
    whole([
      ["broker.connections", "total-clients-connected"],
      ["broker.messages.published", "client-data-messages-received"],
      ["broker.messages.delivered", "client-data-messages-sent"],
      ["broker.messages.unroutable", "no-subscription-match"],
      ["broker.messages.discarded", "msg-spool-discards", 1, { reason: "spool" }],
      ["solace.spool.egress.discarded", "msg-spool-egress-discards"],
      ...trafficFields("solace.clients"),
    ]),
  ],
  [
    /^message-spool-stats/,
    /<message-spool><stats/,
    whole([
      ["broker.messages.acknowledged", "confirmed-delivered"],
      ["broker.messages.discarded", "total-deleted-messages", 1, { reason: "deleted" }],
      ["solace.endpoints.messages", "ingress-messages", 1, { direction: "ingress" }],
      ["solace.spool.refused", "discard-replay-log-over-quota", 1, { reason: "replay_log_quota" }],
    ]),
  ],
  [
    /^system-health/,
    /<health/,
    whole([
      ["solace.latency", "mate-link-latency-average-value", 1e-6, { subject: "mate_link", statistic: "average" }],
    ]),
  ],
  [
    /^system\./,
    /<system><\//,
    (points) => assert.equal(points.value("broker.limit.utilization", { limit: "connections" }), 2 / 100),
  ],
  [/^memory/, /<memory>/, whole([["solace.memory.used", "used-in-kb", 1024, { pool: "physical" }]])],
];

test("every recorded reply yields the values that it holds", { skip: withoutShared }, async (t) => {
  const rig = await startRig(t);
  const files = readdirSync(FOLDER, { recursive: true }).filter((file) => /^\d.*\.xml$/.test(file));
  assert.ok(files.length > 40);
  for (const file of files) {
    await t.test(file, async () => {
      const name = file.split("/")[1];
      const [, request, check] = KINDS.find(([pattern]) => pattern.test(name));
      const xml = read(file);
      rig.state.platform = /^(version|hardware)/.test(name) && file.includes("appliance") ? "appliance" : "software";
      rig.state.role = name.includes("standby") ? "standby" : "active";
      rig.state.clients = name === "system.xml" ? [client("a"), client("b")] : [];
      rig.state.vpns = (name === "message-spool-vpn.xml" ? ["default", "#config-sync"] : ["default"]).map((id) =>
        vpn(id),
      );
      rig.state.intercept = ({ body }) =>
        body.includes("fc-vr-index")
          ? envelope('<rpc><show><client/></show></rpc><execute-result code="ok"/>')
          : request.test(body)
            ? xml
            : undefined;
      // A broker that had no bridges is asked for them again after some minutes.
      check(
        await rig.round(name.startsWith("bridges") ? 600_000 : undefined),
        xml,
        name.includes("version") ? file : name,
      );
      assert.deepEqual(rig.problems(), []);
    });
  }
  const cookie = /<more-cookie>(.*)<\/more-cookie>/s.exec(read("9.1.1-software/client-stats.page-with-cookie.xml"))[1];
  assert.equal(rig.solace.requests.find(({ body }) => body.includes("fc-vr-index")).body, cookie.trim());
});

test("recorded refusals give the broker's words", { skip: withoutShared }, async (t) => {
  const rig = await startRig(t);
  const cases = [
    [read("errors/queue-on-standby.xml"), "SPOOL_NOT_ACTIVE", /not AD-ACTIVE/],
    [read("errors/vpn-not-found.xml"), "VPN_NOT_FOUND", /Message VPN 'sdjfio' not found/],
    [`${read("errors/paging-over-flows.fragment.txt")}</rpc-reply>`, "SEMP_FAILED", /Wildcards are not supported/],
    [read("errors/parse-error.xml"), "SEMP_UNSUPPORTED", /schema validation error/],
  ];
  for (const [xml, code, words] of cases) {
    rig.state.intercept = ({ command }) => (command === "queue" ? xml : undefined);
    assert.equal((await rig.round()).value("broker.messages.ready"), undefined);
    const { error, warnings } = rig.endpoint("queues");
    assert.equal((error ?? warnings[0]).code, code);
    assert.match((error ?? warnings[0]).message, words);
  }
});

test("a recorded replay log is no closed queue and no backlog", { skip: withoutShared }, async (t) => {
  const xml = read("9.3-software/queue-detail.xml");
  const intercept = ({ command, fields }) => (command === "queue" && "detail" in fields ? xml : undefined);
  const points = await (await startRig(t, { intercept })).round();
  const others = blocks(xml, "queue").filter((object) => !field(object, "name").startsWith("#REPLAY_"));
  const held = others.reduce((sum, object) => sum + number(object, "num-messages-spooled"), 0);
  assert.equal(points.value("broker.messages.ready") + points.value("broker.messages.unacked"), held);
  assert.deepEqual(
    points.find("broker.queue.unhealthy").filter(({ labels }) => labels.queue.startsWith("#")),
    [],
  );
});

test("a recorded certificate gives its date", { skip: withoutShared }, async (t) => {
  const chain = `<certificate-chain><certificate-content>${read("fragments/certificate-content.edited.txt")}</certificate-content></certificate-chain>`;
  const xml = envelope(
    `<rpc><show><ssl><server-certificate>${chain}</server-certificate></ssl></show></rpc><execute-result code="ok"/>`,
  );
  const rig = await startRig(t, { intercept: ({ command }) => (command === "ssl" ? xml : undefined) });
  const remaining = (await rig.round()).value("broker.certificate.remaining", { listener: "server" });
  assert.equal(rig.clock.now() + remaining * 1000, Date.UTC(2026, 8, 9, 13, 17, 19));
});

test(
  "recorded replies of SEMP v2 yield their values, and a counter is no depth",
  { skip: withoutShared },
  async (t) => {
    const json = (file) => read(`../v2/9.1.1-software/${file}.json`);
    const intercept = ({ body }) => {
      const [, file] = /^\/msgVpns\/default\/(queues|clients)\?count=100/.exec(body) ?? [];
      return file && json(file);
    };
    const points = await (await startRig(t, { refusesV1: true, intercept })).round();
    for (const { queueName: queue, msgVpnName: vhost, counter, rate, maxMsgSpoolUsage } of JSON.parse(json("queues"))
      .data) {
      assert.equal(points.value("broker.queue.messages.published", { queue, vhost }), counter.spooledMsgCount);
      assert.equal(
        points.value("solace.queue.data_rate.average", { queue, direction: "ingress" }),
        rate.averageRxByteRate,
      );
      assert.equal(points.value("solace.queue.spool.quota", { queue }), maxMsgSpoolUsage * MB);
    }
    assert.deepEqual(points.find("broker.queue.depth"), []);
    for (const { clientName: client, msgVpnName: vhost, counter } of JSON.parse(json("clients")).data)
      assert.equal(
        points.value("solace.client.data.io", { client, vhost, direction: "ingress" }),
        counter.dataRxByteCount,
      );
  },
);

test("a recorded unmatched topic is listed", { skip: withoutShared }, async (t) => {
  const entry = `<entry>${read("fragments/no-subscription-match.entry.txt")}</entry>`;
  const xml = envelope(
    `<rpc><show><log><no-subscription-match>${entry}</no-subscription-match></log></show></rpc><execute-result code="ok"/>`,
  );
  const rig = await startRig(t, { intercept: ({ command }) => (command === "log" ? xml : undefined) });
  await rig.round();
  const [{ topic, client: name }] = rig.gateway.status().resources[0].unmatchedTopics;
  assert.deepEqual([topic, name], [field(entry, "topic"), field(entry, "client-name")]);
});
