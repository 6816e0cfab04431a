import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { defer, eventually } from "../../../tools/rig/basics.js";
import { startRabbitmqSimulator } from "../../../tools/simulators/rabbitmq.js";
import { startService } from "../../support/services.js";
import { startOnCall } from "./harness.js";

/** A port in front of `url`. Once drained, it accepts no connection and keeps only those that are being pinged. */
async function startPort(t, url) {
  const [sockets, pinged] = [new Set(), new Set()];
  const server = createServer((socket) => {
    const inner = connect(Number(new URL(url).port), "127.0.0.1");
    sockets.add(socket);
    socket.on("data", (bytes) => bytes.includes("/favicon.ico") && pinged.add(socket));
    for (const [from, to] of [
      [socket, inner],
      [inner, socket],
    ])
      from
        .on("error", () => {})
        .on("close", () => to.destroy())
        .pipe(to);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = (kept) => {
    server.close();
    for (const socket of sockets) if (!kept.has(socket)) socket.destroy();
  };
  const stop = () => close(new Set());
  defer(t, stop);
  return { url: `http://127.0.0.1:${server.address().port}`, pinged, drain: () => close(pinged), stop };
}

test("a gateway with neither peers nor logs pages nobody while its node is drained, but does once it stays away", async (t) => {
  const node = await startRabbitmqSimulator(t, { name: "mq-1", peers: [{ name: "mq-2", running: true }] });
  const ports = [await startPort(t, node.url), await startPort(t, node.managementUrl)];
  const hook = await startService(t, "webhook", { match: { severity: "*" } });
  const broker = { ...node.config, url: ports[0].url, management: { ...node.config.management, url: ports[1].url } };
  const { step } = await startOnCall(t, { brokers: [broker], notify: [hook.config] });
  const play = async (rounds) => {
    for (let round = 0; round < rounds; round++) await step();
    return hook.taken.splice(0).map(({ status, groupLabels }) => `${status} ${groupLabels.alertname}`);
  };
  await play(2);
  await eventually(() => assert.equal(ports[1].pinged.size, 1), 60_000);
  node.drained = true;
  for (const port of ports) port.drain();
  assert.deepEqual(await play(24), ["firing NodeInMaintenance"]);
  for (const port of ports) port.stop();
  assert.deepEqual(await play(4), []);
  assert.deepEqual(await play(4), ["firing BrokerDown"]);
});
