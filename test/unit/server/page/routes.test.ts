import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, startServing } from "../../../support/server.js";

test("the page and every file that it names are served, by relative addresses and under a strict policy", async (t) => {
  const { url } = await startServing(t);
  const waiting = new Set([`${url}/`]);
  for (const address of waiting) {
    const { status, headers, text } = await ask(address);
    assert.equal(status, 200, address);
    assert.match(headers["content-security-policy"], /^default-src 'none';/);
    assert.doesNotMatch(headers["content-security-policy"], /unsafe|http|\*/);
    for (const [, named] of text.matchAll(/(?:src|href)="([^"]+\.\w+)"/g)) {
      assert.doesNotMatch(named, /^\/|:/);
      waiting.add(new URL(named, address).href);
    }
  }
  assert.ok(waiting.has(`${url}/page/main.js`) && waiting.has(`${url}/page/style.css`));
});

test("nothing but the page's own files is served", async (t) => {
  const { url } = await startServing(t);
  for (const name of ["none.js", "..%2Fpage.ts", "..%2Fpage.js", "__proto__"])
    assert.equal((await ask(`${url}/page/${name}`)).status, 404);
});

test("with no broker the page's data is empty, and a search given twice is refused", async (t) => {
  const { url } = await startServing(t);
  assert.deepEqual((await ask(`${url}/api/page/queues`)).json().deepest, []);
  assert.deepEqual((await ask(`${url}/api/page/chart?source=none`)).json().lines, {});
  assert.equal((await ask(`${url}/api/page/queues?search=a&search=b`)).status, 400);
});
