import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../../tools/rig/basics.js";
import { configFile, freePort, launchBrokerscope } from "../../tools/rig/programs.js";
import { startRabbitmq } from "../support/rabbitmq.js";

test("doctor tells a real RabbitMQ in good health, under each alarm, on the wrong port and dead", async (t) => {
  const node = await startRabbitmq(t, { version: 3 });
  const server = { listen: `127.0.0.1:${await freePort()}` };
  const doctor = async (changes = {}) => {
    const broker = { type: "rabbitmq", url: node.metricsUrl, management: node.management, data_dir: node.dataDir };
    // The machine that runs the test may well be short of disk.
    const config = { host: false, server, brokers: [{ ...broker, ...changes }], checks: { DiskLow: false } };
    const command = launchBrokerscope(t, ["doctor", "--config", configFile(t, config)]);
    const status = await command.exited;
    t.diagnostic(command.output.stdout);
    return { status, screen: command.output.stdout + command.output.stderr };
  };
  const expect = (wanted, pattern, changes) =>
    eventually(async () => {
      const { status, screen } = await doctor(changes);
      assert.equal(status, wanted, screen);
      assert.match(screen, pattern);
    }, 60_000);

  await expect(0, /^HEALTHY[^]*role standalone/);
  await expect(2, /BrokerDown[^]*Prometheus\s+port/, { url: `http://127.0.0.1:${node.amqpPort}` });
  await expect(1, /LOGIN_REFUSED/, { management: { ...node.management, password: "wrong" } });

  await node.ctl("set_vm_memory_high_watermark", "absolute", "10MB");
  await expect(2, /CRITICAL +PublishersBlocked[^]*memory\s+alarm\s+on[^]*of the watermark/);
  await node.ctl("set_vm_memory_high_watermark", "0.9");
  await node.ctl("set_disk_free_limit", "1000000GB");
  await expect(2, /CRITICAL +PublishersBlocked[^]*disk\s+alarm\s+on/, { management: undefined });

  node.kill("SIGKILL");
  await expect(2, /CRITICAL +BrokerDown/);
});
