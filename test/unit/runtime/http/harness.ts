import { once } from "node:events";
import { createServer } from "node:https";
import { join } from "node:path";
import { z } from "zod";
import { remoteKeys } from "../../../../src/schema/remote.js";
import { HttpClient } from "../../../../src/runtime/http/client.js";
import { defer, fixture, ROOT } from "../../../../tools/rig/basics.js";

export const pem = (name) => join(ROOT, "test/fixtures/tls", `${name}.pem`);

export function clientOf(t, url, settings = {}, options = {}) {
  const client = new HttpClient(url, z.object(remoteKeys).parse(settings), { maxBodyBytes: 1e8, ...options });
  defer(t, () => client.close());
  return client;
}

export async function textOf(client, request) {
  return (await client.request(request)).text();
}

/** Listens on a free loopback port until the test ends. Returns the port. */
export async function listen(t, server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(t, () => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}

/** By default it answers with the name in the client's certificate. */
export async function serveTls(t, name = "server", options = {}, handler = undefined) {
  const pair = { cert: fixture(`tls/${name}.pem`), key: fixture(`tls/${name}-key.pem`), ca: fixture("tls/ca.pem") };
  const whoIsIt = (request, response) => response.end(request.socket.getPeerCertificate().subject?.CN ?? "nobody");
  return `https://127.0.0.1:${await listen(t, createServer({ ...pair, ...options }, handler ?? whoIsIt))}`;
}
