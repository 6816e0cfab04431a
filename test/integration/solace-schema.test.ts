/** Holds the gateway's requests and the simulator's replies against the vendor's schemas. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { requests } from "../../src/sources/solace/semp/requests.js";
import { v2Forms } from "../../src/sources/solace/semp/v2-forms.js";
import { readBytes, SHARED, temporaryDirectory, withoutShared } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import { answer } from "../../tools/simulators/solace/answer.js";
import { startRig } from "../support/solace-rig.js";
import { answerV2 } from "../../tools/simulators/solace/v2.js";
import { client, envelope, link, queue, refusals, vpn } from "../../tools/simulators/solace/simulator.js";

function validate(t, schemaName, documents) {
  const directory = temporaryDirectory(t);
  const write = (name, content) => (writeFileSync(join(directory, name), content), name);
  const schema = write(
    "schema.xsd",
    readBytes(join(SHARED, `brokers/solace/recorded/schemas/semp-v1-${schemaName}-9.9.xsd.gz`)),
  );
  const files = [...documents].map((xml, index) => write(`${index}.xml`, xml));
  const { status, stderr } = spawnSync(program("xmllint"), ["--noout", "--nonet", "--schema", schema, ...files], {
    cwd: directory,
    encoding: "utf8",
  });
  return { valid: status === 0, errors: stderr.replace(/^.* validates\n/gm, "") };
}

const KINDS = ["bridge", "dmr", "rdp", "kafkaSender", "kafkaReceiver"];
const populated = () => ({
  vpns: [
    vpn("default", { replication: { role: "active", up: true } }),
    vpn("a<b", { replication: { role: "standby", up: false } }),
    vpn("plain", { up: false }),
  ],
  queues: [
    queue("one", { depth: 3, unacked: 1, bytes: 999, flows: [{ client: "mqtt-1", unacked: 1 }] }),
    queue("t&wo"),
    queue("three", { vpn: "a<b", depth: 1 }),
  ],
  topicEndpoints: [queue("one"), queue("two")],
  clients: [client("mqtt-1"), client("mqtt-2", { router: "internal" })],
  links: KINDS.flatMap((kind) => [link(kind, "one", { certificateEndMs: 2e12 }), link(kind, "two", { up: false })]),
  replayLogs: [queue("log")],
  certificateEndsMs: [2e12, 3e12],
  hardware: { alarms: ["Synthetic"] },
  unmatchedTopics: [{ time: "2027-01-01T00:00:00+00:00", topic: "a/b" }],
});
const intervals = { client_connections: "1m", client_flows: "1m", mqtt_sessions: "1m" };

function askForCulprits(rig) {
  const inquiries = ["unacked", "connections", "publishing", "lag"].map((suspicion) => ({ suspicion, labels: {} }));
  return rig.culprits(inquiries);
}

for (const [platform, foreign] of [
  ["software", ["hardware", "disk", "traps", "alarms", "environment", "clock"]],
  ["appliance", ["health", "storage"]],
]) {
  test(`requests and replies validate for the ${platform} platform`, { skip: withoutShared }, async (t) => {
    const sent = new Set();
    const replies = new Set([envelope(refusals.limit, platform), envelope(refusals.parse, platform)]);
    for (const [state, settings] of [
      [{}, {}],
      [{ visibleVpns: ["a<b"] }, { vhosts: ["a<b"] }],
      [{}, { vhosts: ["missing"] }],
    ]) {
      const rig = await startRig(t, { platform, ...populated(), ...state }, { page_size: 1, intervals, ...settings });
      rig.state.intercept = (request) => {
        if (request.command === "v2") return;
        sent.add(request.body);
        replies.add(answer(rig.state, request));
      };
      for (const role of ["standalone", "active", "standby", "monitor"]) {
        rig.state.role = role;
        await rig.round();
        if (role === "active" && !settings.vhosts) await askForCulprits(rig);
      }
    }
    const unsent = Object.keys(requests).filter((name) => !sent.has(requests[name].body));
    assert.deepEqual(unsent, foreign);
    assert.deepEqual(validate(t, `request.${platform}`, sent), { valid: true, errors: "" });
    assert.deepEqual(validate(t, `reply.${platform}`, replies), { valid: true, errors: "" });
    assert.equal(validate(t, `request.${platform}`, ["<rpc><show><queue><detail/></queue></show></rpc>"]).valid, false);
  });
}

const specification = () =>
  JSON.parse(readBytes(join(SHARED, "brokers/solace/recorded/schemas/semp-v2-monitor-2.46.swagger.json.gz")));

/** The places at which a value has what the specification does not. */
function departures(spec, schema, value, at) {
  const {
    type,
    properties,
    items,
    enum: allowed,
  } = schema.$ref ? spec.definitions[schema.$ref.split("/").pop()] : schema;
  if (value === undefined) return [];
  if (type === "array") return value.flatMap((item) => departures(spec, items, item, at));
  if (properties) {
    return Object.entries(value).flatMap(([key, inner]) =>
      properties[key] ? departures(spec, properties[key], inner, `${at}.${key}`) : `${at}.${key}`,
    );
  }
  return typeof value === (type === "integer" ? "number" : type) && (allowed?.includes(value) ?? true) ? [] : [at];
}

test("requests and replies of SEMP v2 follow its specification", { skip: withoutShared }, async (t) => {
  const spec = specification();
  const sent = new Set();
  for (const refusesV1 of [false, true]) {
    const rig = await startRig(t, { ...populated(), refusesV1 }, { page_size: 1 });
    rig.state.intercept = ({ command, body }) => void (command === "v2" && sent.add(body));
    await rig.round();
    await askForCulprits(rig);
  }
  const { state } = await startRig(t, populated());
  const templates = new Set();
  for (const target of sent) {
    const [path, query] = target.split("?");
    const template = Object.keys(spec.paths).find((one) =>
      new RegExp(`^${one.replace(/\{\w+\}/g, "[^/]+")}$`).test(path),
    );
    const { parameters, responses } = spec.paths[template].get;
    const taken = parameters.map(({ name, $ref }) => name ?? spec.parameters[$ref.split("/").pop()].name);
    assert.deepEqual(
      [...new URLSearchParams(query).keys()].filter((name) => !taken.includes(name)),
      [],
      target,
    );
    assert.deepEqual(departures(spec, responses[200].schema, answerV2(state, target).json, template), []);
    templates.add(template);
  }
  assert.equal(templates.size, 16);
});

test("each attribute that is read from SEMP v2 is in its specification", { skip: withoutShared }, () => {
  const { paths, definitions } = specification();
  const resolve = (schema) =>
    schema.items ? resolve(schema.items) : definitions[schema.$ref.split("/").pop()].properties;
  const known = Object.values(v2Forms).flatMap(({ path }) => {
    const { data, collections } = resolve(paths[`/msgVpns/{msgVpnName}${path}`].get.responses[200].schema);
    return Object.entries({ ...resolve(data), ...resolve(collections) }).flatMap(([name, schema]) =>
      schema.$ref ? Object.keys(resolve(schema)).map((inner) => `${name}.${inner}`) : name,
    );
  });
  const read = new Set();
  for (const { convert } of Object.values(v2Forms)) convert(new Proxy({}, { get: (_, name) => void read.add(name) }));
  assert.ok(read.size > 80);
  // All thresholds are read alike, though those of rates have no percentages.
  assert.deepEqual(
    [...read].filter((name) => !known.includes(name.replace(/(RateThreshold.\w+)Percent/, "$1Value"))),
    [],
  );
});
