/** A Solace broker's SEMP v1 port. It needs nothing of node:test but an object with `after(cleanup)`. */
import { text } from "node:stream/consumers";
import { serve } from "../../rig/basics.js";
import { answer } from "./answer.js";
import { initialState } from "./state.js";
import { readRequest } from "./xml.js";

export { envelope, refusals } from "./answer.js";
export { client, queue, vpn } from "./state.js";

function authorizationOf({ token, username, password }) {
  return token ? `Bearer ${token}` : `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

/**
 * `options` are the first `state`, which state.ts describes. `config` is an entry for `brokers`, with the rate limit
 * lifted. `requests` has each as `{ body, command, fields, headers, port }`, unless `record` is false.
 */
export async function startSolace(t, { record = true, ...options } = {}) {
  const state = initialState(options);
  const requests = [];
  const url = await serve(t, async (incoming, response) => {
    const { method, headers, socket } = incoming;
    const request = { ...readRequest(await text(incoming).catch(() => "")), headers, port: socket.remotePort };
    if (record) requests.push(request);
    const reply =
      method !== "POST" || incoming.url !== "/SEMP"
        ? 404
        : state.login && headers.authorization !== authorizationOf(state.login)
          ? 401
          : ((await state.intercept?.(request)) ?? answer(state, request));
    if (typeof reply === "number") response.writeHead(reply).end();
    else response.writeHead(200, { "content-type": "text/xml" }).end(reply);
  });
  return { url, state, requests, config: { type: "solace", url, node: "solace-1", requests_per_second: 1000 } };
}
