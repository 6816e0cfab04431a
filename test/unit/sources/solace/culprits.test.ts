import assert from "node:assert/strict";
import { test } from "node:test";
import { client, queue, vpn } from "../../../../tools/simulators/solace/simulator.js";
import { startRig } from "../../../support/solace-rig.js";

const ORDERS = { vhost: "default", queue: "orders/#" };
const estate = () => ({
  vpns: [vpn("default"), vpn("other")],
  queues: [
    queue("orders/#", {
      depth: 700,
      unacked: 687,
      flows: [
        { client: "fine", unacked: 2 },
        { client: "host/1/#hog", unacked: 685 },
      ],
    }),
    queue("small", {
      depth: 5,
      unacked: 5,
      flows: [
        { client: "gone", unacked: 5 },
        { client: "fine", unacked: 0 },
      ],
    }),
  ],
  clients: [
    client("host/1/#hog", { username: "billing", address: "192.0.2.7:5000" }),
    client("fine", { buffer: { "length-msgs": 3 }, rates: { ingress: 1, ingressBytes: 100 } }),
    client("flood\u001b[31m", {
      rates: { ingress: 9000, ingressBytes: 900_000 },
      received: 1e6,
      address: "192.0.2.8:1",
      ingressDiscards: { "no-subscription-match": 40 },
    }),
    client("slow", { slow: true, buffer: { "length-msgs": 4000 }, address: "192.0.2.9:1" }),
    client("elsewhere", { vpn: "other", rates: { ingress: 20, ingressBytes: 20e6 } }),
    ...Array.from({ length: 12 }, (_, n) =>
      client(`leak-${n}`, { username: "cron", address: `192.0.2.66:${4000 + n}`, uptimeSeconds: n * 20 }),
    ),
  ],
});
const names = (culprits) => culprits.map(({ name }) => name);

for (const refusesV1 of [false, true]) {
  test(`each suspicion names its client through SEMP ${refusesV1 ? "v2" : "v1"}`, async (t) => {
    const rig = await startRig(t, { ...estate(), refusesV1 }, { page_size: 5 });
    await rig.round();
    const [held, heldAnywhere, publishing, inVpn, lag, connections] = await rig.culprits([
      { suspicion: "unacked", labels: ORDERS },
      { suspicion: "unacked", labels: {} },
      { suspicion: "bytes", labels: {} },
      { suspicion: "unroutable", labels: { vhost: "default" } },
      { suspicion: "lag", labels: {} },
      { suspicion: "connections", labels: {} },
    ]);
    assert.deepEqual(held[0], { name: "host/1/#hog", user: "billing", address: "192.0.2.7:5000", unacked: 685 });
    assert.deepEqual(names(heldAnywhere), ["host/1/#hog", "gone", "fine"]);
    assert.deepEqual(names(publishing), ["elsewhere", "flood [31m", "fine"]);
    assert.deepEqual(inVpn, [
      { name: "flood [31m", user: "app", address: "192.0.2.8:1", publishRate: 9000, published: 1e6 },
    ]);
    assert.deepEqual(lag, [{ name: "slow", user: "app", address: "192.0.2.9:1", ...(!refusesV1 && { lag: 4000 }) }]);
    assert.deepEqual(connections[0], {
      name: "leak-0",
      user: "cron",
      address: "192.0.2.66",
      connections: 12,
      opened: 3,
    });
  });
}

test("the subject decides who is suspected, and inquiries share their requests", async (t) => {
  const rig = await startRig(t, estate());
  await rig.round();
  rig.solace.requests.length = 0;
  const subjects = [
    { limit: "vpn_connections", vhost: "default" },
    { limit: "queue_spool", ...ORDERS },
    { limit: "spool" },
    { limit: "storage" },
    { direction: "egress", reason: "transmit_congestion" },
  ];
  const answers = await rig.culprits(subjects.map((labels) => ({ suspicion: "publishing", labels })));
  assert.deepEqual(
    answers.map((culprits) => culprits[0]?.name),
    ["leak-0", undefined, "elsewhere", undefined, "slow"],
  );
  assert.equal(rig.solace.requests.length, 3);
});

test("a long walk outlives an inquiry that gives up, and is not repeated at once", async (t) => {
  const rig = await startRig(t, estate());
  await rig.round();
  rig.solace.requests.length = 0;
  const inquiries = [{ suspicion: "bytes", labels: {} }];
  const impatient = new AbortController();
  rig.state.intercept = () => (impatient.abort(new Error("too late")), rig.clock.advance(10_000));
  await assert.rejects(rig.culprits(inquiries, impatient.signal), /too late/);
  for (const elapsedMs of [0, 30_000]) {
    rig.clock.advance(elapsedMs);
    assert.equal((await rig.culprits(inquiries))[0][0].name, "elsewhere");
  }
  assert.equal(rig.solace.requests.length, 1);
  rig.clock.advance(30_000);
  await rig.culprits(inquiries);
  assert.equal(rig.solace.requests.length, 2);
});

test("a broker that cannot tell is a failure, not an acquittal", async (t) => {
  const rig = await startRig(t, { ...estate(), lacks: ["v2", "client"] });
  await rig.round();
  for (const suspicion of ["unacked", "lag"])
    await assert.rejects(rig.culprits([{ suspicion, labels: {} }]), { code: "SEMP_UNSUPPORTED" });
});
