/** Holds the gateway's requests and the simulator's replies against the vendor's SEMP v1 schemas. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { requests } from "../../src/sources/solace/requests.js";
import { readBytes, SHARED, temporaryDirectory, withoutShared } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import { answer } from "../../tools/simulators/solace/answer.js";
import { startRig } from "../support/solace-rig.js";
import { client, envelope, queue, refusals, vpn } from "../../tools/simulators/solace/simulator.js";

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

const populated = () => ({
  vpns: [vpn("default"), vpn("a<b")],
  queues: [queue("one", { depth: 3, bytes: 999 }), queue("t&wo")],
  topicEndpoints: [queue("one"), queue("two")],
  clients: [client("one"), client("two", { router: "internal" })],
  unmatchedTopics: [{ time: "2027-01-01T00:00:00+00:00", topic: "a/b" }],
});

for (const [platform, foreign] of [
  ["software", ["hardware", "disk", "traps"]],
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
      const rig = await startRig(t, { platform, ...populated(), ...state }, { page_size: 1, ...settings });
      rig.state.intercept = (request) => {
        sent.add(request.body);
        replies.add(answer(rig.state, request));
      };
      for (const role of ["standalone", "active", "standby", "monitor"]) {
        rig.state.role = role;
        await rig.round();
      }
    }
    const unsent = Object.keys(requests).filter((name) => !sent.has(requests[name].body));
    assert.deepEqual(unsent, foreign);
    assert.deepEqual(validate(t, `request.${platform}`, sent), { valid: true, errors: "" });
    assert.deepEqual(validate(t, `reply.${platform}`, replies), { valid: true, errors: "" });
    assert.equal(validate(t, `request.${platform}`, ["<rpc><show><queue><detail/></queue></show></rpc>"]).valid, false);
  });
}
