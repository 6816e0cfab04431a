/** A simulated SEMP port of a Solace broker. */
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { serve, type Scope } from "../../rig/basics.js";
import { answer } from "./answer.js";
import { initialState, type Options, type State } from "./state.js";
import { answerV2, toJson } from "./v2.js";
import { readRequest, type SempRequest } from "./xml.js";

export { envelope, refusals } from "./answer.js";
export { client, link, queue, vpn } from "./state.js";

const V2 = "/SEMP/v2/monitor";

function authorizationOf({ token, username, password }: NonNullable<State["login"]>): string {
  return token ? `Bearer ${token}` : `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

/**
 * Starts the simulator with `options` as its initial state (see state.ts). The result's `config` is an entry for
 * `brokers` without a rate limit, and `requests` lists each request unless `record` is false.
 */
export async function startSolace(t: Scope, { record = true, ...options }: Options & { record?: boolean } = {}) {
  const state = initialState(options);
  const requests: SempRequest[] = [];
  const respond = async (incoming: IncomingMessage): Promise<[status: number, body?: string | Buffer]> => {
    const { method, url = "", headers, socket } = incoming;
    const isV2 = method === "GET" && url.startsWith(V2);
    const read = isV2
      ? { body: url.slice(V2.length), command: "v2", fields: {} }
      : readRequest(await text(incoming).catch(() => ""));
    const request = { ...read, headers, port: socket.remotePort };
    if (record) requests.push(request);
    if (isV2 ? state.lacks.includes("v2") : method !== "POST" || url !== "/SEMP") return [404];
    if (state.login && headers.authorization !== authorizationOf(state.login)) return [401];
    const instead = await state.intercept?.(request);
    if (instead !== undefined) return typeof instead === "number" ? [instead] : [200, instead];
    if (!isV2) return [200, answer(state, request)];
    const { status, json } = answerV2(state, request.body);
    return [status, toJson(json)];
  };
  const url = await serve(t, (incoming, response) => {
    const type = incoming.method === "GET" ? "application/json" : "text/xml";
    void respond(incoming).then(([status, body]) => response.writeHead(status, { "content-type": type }).end(body));
  });
  return { url, state, requests, config: { type: "solace", url, node: "solace-1", requests_per_second: 1000 } };
}
