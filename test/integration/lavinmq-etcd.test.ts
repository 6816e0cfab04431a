import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fixture, serve } from "../../tools/rig/basics.js";
import { startEtcd } from "../support/etcd.js";
import { startGateway } from "../support/gateway.js";

/** The node ids of the recorded cluster, whose leader is the first. */
const IDS = [421493720, 1709466096, 1420567523];
const SECRET = "the-clustering-secret";

const isr = (ids) => ids.map((id) => id.toString(36)).join(",");

/** Writes the keys that three LavinMQ nodes keep, and returns the lease of each. */
async function writeKeys({ ctl }) {
  await ctl("put", "lavinmq/clustering_secret", SECRET);
  await ctl("put", "lavinmq/isr", isr(IDS));
  const leases = [];
  for (const [index, id] of IDS.entries()) {
    leases.push((await ctl("lease", "grant", "600")).split(" ")[1]);
    await ctl("put", `--lease=${leases[index]}`, `lavinmq/leader/${id.toString(16)}`, `tcp://lavinmq-${index}:5679`);
  }
  return leases;
}

async function watchLeader(t, etcd) {
  const metrics = fixture("lavinmq/cluster/1-leader-metrics.prom");
  const url = await serve(t, (request, response) => response.end(request.url === "/metrics" ? metrics : ""));
  const sidecar = await startGateway(t, { brokers: [{ type: "lavinmq", url, etcd }] });
  const counts = async () => {
    const points = await sidecar.round();
    const of = (name) => points.value(`broker.replicas.${name}`, { "broker.role": "leader" });
    return { inSync: of("in_sync"), stale: of("stale"), expected: of("expected") };
  };
  return { ...sidecar, counts };
}

test("the replica set follows a follower's death, and is absent once etcd loses its quorum", async (t) => {
  const [first, ...others] = await startEtcd(t, { size: 3 });
  const leases = await writeKeys(first);
  const { counts, endpoint } = await watchLeader(t, { url: first.url, timeout: "3s" });
  const shows = (expected) => eventually(async () => assert.deepEqual(await counts(), expected));
  await shows({ inSync: 3, stale: 0, expected: 3 });

  await first.ctl("lease", "revoke", leases[2]);
  await shows({ inSync: 2, stale: 1, expected: 3 });
  await first.ctl("put", "lavinmq/isr", isr(IDS.slice(0, 2)));
  await shows({ inSync: 2, stale: 0, expected: 3 });

  for (const { child } of others) child.kill("SIGKILL");
  await shows({ inSync: undefined, stale: undefined, expected: undefined });
  assert.match(endpoint("etcd").error.hint, /quorum/);
});

test("a user that may not read the clustering secret is enough", async (t) => {
  const [{ url, ctl }] = await startEtcd(t);
  await writeKeys({ ctl });
  await ctl("role", "add", "brokerscope");
  await ctl("role", "grant-permission", "brokerscope", "read", "lavinmq/isr");
  await ctl("role", "grant-permission", "brokerscope", "--prefix", "read", "lavinmq/leader/");
  await ctl("user", "add", "brokerscope:etcd-password");
  await ctl("user", "grant-role", "brokerscope", "brokerscope");
  await ctl("user", "add", "root:root");
  await ctl("auth", "enable");

  const login = { url, username: "brokerscope", password: "etcd-password" };
  const { counts } = await watchLeader(t, login);
  assert.deepEqual(await counts(), { inSync: 3, stale: 0, expected: 1 });
  // This voids every token, as time does.
  await ctl("--user=root:root", "auth", "disable");
  await ctl("auth", "enable");
  assert.deepEqual(await counts(), { inSync: 3, stale: 0, expected: 1 });

  for (const etcd of [{ url }, { ...login, password: "wrong-password" }]) {
    const refused = await watchLeader(t, etcd);
    assert.equal((await refused.counts()).inSync, undefined);
    assert.equal(refused.endpoint("etcd").error.code, "LOGIN_REFUSED");
    assert.doesNotMatch(JSON.stringify(refused.logs), /-password/);
  }
});

test("a lost quorum is told also where the configured member is among the dead", async (t) => {
  const members = await startEtcd(t, { size: 3 });
  await writeKeys(members[0]);
  const gateways = await Promise.all(members.slice(0, 2).map(({ url }) => watchLeader(t, { url, timeout: "3s" })));
  const show = async (expected) => {
    for (const { round } of gateways) {
      await eventually(async () => assert.equal((await round()).value("broker.etcd.quorum"), expected), 60_000);
    }
  };
  await show(1);
  members[1].child.kill("SIGKILL");
  await members[1].child.exited;
  await show(1);
  members[2].child.kill("SIGKILL");
  await show(0);
  assert.match(gateways[0].endpoint("etcd").error.message, /no quorum: RAFT NO LEADER/);
});
