import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { launch } from "../../tools/rig/programs.js";
import { ask } from "../support/server.js";

test("the demo prints the page's url, has every source working, and leaves nothing behind on Ctrl-C", async (t) => {
  const directory = temporaryDirectory(t);
  const child = launch(t, process.execPath, ["--import", join(ROOT, "tools/register.js"), "tools/demo/main.ts"], {
    cwd: ROOT,
    env: { ...process.env, TMPDIR: directory },
  });
  const url = await eventually(
    () => /http:\S+\//.exec(child.output.stdout)?.[0] ?? assert.fail(child.output.stderr),
    60_000,
  );
  await eventually(async () => {
    const { resources, exporters } = (await ask(`${url}api/status`)).json();
    const troubled = resources
      .flatMap(({ endpoints }) => endpoints)
      .filter(({ ok, warnings }) => !ok || warnings.length > 0);
    assert.deepEqual(troubled, []);
    assert.ok(exporters[0].sent > 0);
  }, 90_000);

  assert.ok((await ask(`${url}api/incidents`)).json().some(({ endedMs, culprits }) => endedMs && culprits.length > 0));
  await eventually(() => assert.match(child.output.stdout, /mail.outbound falls behind/), 60_000);

  child.kill("SIGINT");
  assert.equal(await child.exited, 0);
  assert.deepEqual(
    readdirSync(directory).filter((name) => name.startsWith("brokerscope")),
    [],
  );
});
