import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { bytesOf } from "../../../../src/runtime/http/client.js";
import { seeded, serve } from "../../../../tools/rig/basics.js";
import { clientOf } from "./harness.js";

const BODY = Buffer.from(Uint32Array.from({ length: 400_000 }, (_, index) => index).buffer);

/** How each path frames the body, and how it ends. */
const WAYS = {
  "/chunked": { end: (response) => response.end() },
  "/length": { start: (response) => response.setHeader("content-length", BODY.length), end: (it) => it.end() },
  "/close": { start: (response) => response.removeHeader("transfer-encoding"), end: (response) => response.end() },
  "/cut": { end: (response) => response.socket.end() },
};

test("a long reply that comes in pieces is read whole, however it is framed, and one that is cut fails", async (t) => {
  const random = seeded(4);
  const sockets = new Set();
  const url = await serve(t, async (request, response) => {
    const { start, end } = WAYS[request.url];
    sockets.add(request.socket);
    start?.(response);
    for (let at = 0; at < BODY.length; await sleep(1)) {
      response.write(BODY.subarray(at, (at += random.pick([1, 8000, 32_768, 32_768, 200_000]))));
    }
    end(response);
  });
  const client = clientOf(t, url);
  const read = async (path) => bytesOf((await client.request({ path })).body);
  for (const path of ["/chunked", "/length", "/chunked", "/close"]) assert.ok(BODY.equals(await read(path)), path);
  assert.equal(sockets.size, 1, "the connection was kept");
  await assert.rejects(read("/cut"), { code: "BODY_CUT_OFF" });
});
