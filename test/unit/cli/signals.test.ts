import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, serve } from "../../../tools/rig/basics.js";
import { configFile, launchBrokerscope } from "../../../tools/rig/programs.js";
import { ANY_PORT } from "../../support/server.js";

const preload = (code) => ({ NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(code)}` });

test("SIGHUP does not end the gateway while its code loads", async (t) => {
  // commander looks up this variable before any command runs, so the signal arrives while the code still loads.
  const hangUpEarly = preload(`
    process.env = new Proxy(process.env, {
      has(variables, name) {
        if (name === "BROKERSCOPE_CONFIG") process.kill(process.pid, "SIGHUP"), console.log("sent");
        return name in variables;
      },
    });`);
  const child = launchBrokerscope(t, ["--config", configFile(t, { host: false, server: ANY_PORT })], hangUpEarly);
  await eventually(() => assert.ok(child.signalCode ?? child.output.stderr.includes("started")), 60_000);
  assert.deepEqual([child.output.stdout.split("\n")[0], child.signalCode], ["sent", null]);
});

test("once shows control characters as text on a terminal, and leaves them to a pipe", async (t) => {
  const name = "a\u001b[2J\u001b]0;title\u0007\ré";
  const url = await serve(t, (_, reply) => reply.end(`depth{queue="${name}"} 3\n`));
  const args = ["once", "--config", configFile(t, { host: false, scrapes: [{ name: "app", url }] })];
  const [piped, terminal] = [
    launchBrokerscope(t, args),
    launchBrokerscope(t, args, preload("process.stdout.isTTY = true")),
  ];
  assert.deepEqual([await piped.exited, await terminal.exited], [0, 0]);
  assert.ok(piped.output.stdout.includes(`queue="${name}"`));
  assert.match(terminal.output.stdout, /^depth\{.*queue="a\?\[2J\?\]0;title\?\?é".* 3$/m);
});
