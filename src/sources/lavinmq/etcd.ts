import type { ZodType } from "zod";
import * as z from "zod";
import { GatewayError } from "../../model/errors.js";
import { quoted } from "../../model/remote-text.js";
import type { EtcdConfig } from "./config.js";
import type { HttpClient, HttpReply } from "../../runtime/http/client.js";
import { readObject } from "../shared/json-api.js";

const AUTHENTICATE = "/v3/auth/authenticate";
/** The statuses with which etcd answers a wrong or missing login, or an expired token. */
const REFUSALS = [400, 401];
const UNAVAILABLE = 503;
const failure = z.object({ message: z.string() });

const decoded = z.string().transform((base64) => Buffer.from(base64, "base64").toString());
const range = z.object({
  header: z.object({}),
  kvs: z.array(z.object({ key: decoded, value: decoded.default("") })).default([]),
});
const memberList = z.object({ members: z.array(z.object({ clientURLs: z.array(z.string()).default([]) })).min(1) });
const health = z.object({ reason: z.string().default("") });
const session = z.object({ token: z.string() });

const encoded = (key: string): string => Buffer.from(key).toString("base64");

export class NoQuorum extends GatewayError {
  /** @param reason The cause as etcd words it. */
  constructor(readonly reason: string) {
    super("ETCD_NO_QUORUM", {
      message: `etcd has no quorum: ${quoted(reason)}`,
      hint: "run `etcdctl endpoint health --cluster` and bring members back: without a quorum, the LavinMQ leader exits",
    });
  }
}

/**
 * The result of an etcd member's `/health` check. A member with an alarm, as for a full database, still has its quorum.
 */
export interface Health {
  /** Why etcd has no quorum, in etcd's words, such as `RAFT NO LEADER`. */
  readonly noQuorum?: string;
  /** The active alarm, in etcd's words, such as `ALARM NOSPACE`. */
  readonly alarm?: string;
}

/**
 * Requests an etcd member's `/health`, which needs no login and reports a lost quorum at once, whereas reading a key
 * would take seconds to fail. Returns `undefined` if a proxy blocks that path.
 */
export async function readHealth(client: HttpClient, signal: AbortSignal): Promise<Health | undefined> {
  const reply = await client.request({ path: "/health", signal, allow: "any" });
  if (reply.status !== UNAVAILABLE) return reply.text().then(() => (reply.status === 200 ? {} : undefined));
  const { reason } = await readObject(reply, "/health", health);
  return reason.startsWith("ALARM") ? { alarm: reason } : { noQuorum: reason || "the member is unhealthy" };
}

/**
 * A client for etcd's JSON gateway. Its reads go through the quorum, so a member that is cut off fails instead of
 * returning old data.
 */
export class Etcd {
  #token: string | undefined;

  /** @param client Must not send the login itself: etcd takes no basic authentication, only a token. */
  constructor(
    private readonly client: HttpClient,
    private readonly login: Pick<EtcdConfig, "username" | "password">,
  ) {}

  async value(key: string, signal: AbortSignal): Promise<string | undefined> {
    return (await this.#call("/v3/kv/range", { key: encoded(key) }, range, signal)).kvs[0]?.value;
  }

  /** The names of the keys under `folder/`, without their values. */
  async namesIn(folder: string, signal: AbortSignal): Promise<string[]> {
    // `0` is the character after `/`.
    const request = { key: encoded(`${folder}/`), range_end: encoded(`${folder}0`), keys_only: true };
    const { kvs } = await this.#call("/v3/kv/range", request, range, signal);
    return kvs.map(({ key }) => key.slice(folder.length + 1));
  }

  /** The client addresses of each member. */
  async members(signal: AbortSignal): Promise<string[][]> {
    const { members } = await this.#call("/v3/cluster/member/list", {}, memberList, signal);
    return members.map(({ clientURLs }) => clientURLs);
  }

  async #call<T>(path: string, request: object, schema: ZodType<T>, signal: AbortSignal): Promise<T> {
    const { username: name, password } = this.login;
    let reply = name === undefined || this.#token ? await this.#post(path, request, signal) : undefined;
    if (!reply && name !== undefined) {
      this.#token = undefined;
      const granted = await this.#post(AUTHENTICATE, { name, password: password?.reveal() }, signal);
      this.#token = granted && (await readObject(granted, AUTHENTICATE, session)).token;
      if (this.#token) reply = await this.#post(path, request, signal);
    }
    if (!reply) throw new GatewayError("LOGIN_REFUSED", { message: `etcd refused the login for ${path}` });
    return readObject(reply, path, schema);
  }

  /** Posts a request to etcd. Returns `undefined` if etcd refuses the login or the token. */
  async #post(path: string, request: object, signal: AbortSignal): Promise<HttpReply | undefined> {
    const headers = { "content-type": "application/json", ...(this.#token && { authorization: this.#token }) };
    const body = JSON.stringify(request);
    const reply = await this.client.request({
      method: "POST",
      path,
      headers,
      body,
      signal,
      allow: [...REFUSALS, UNAVAILABLE],
    });
    if (reply.status === UNAVAILABLE) throw new NoQuorum((await readObject(reply, path, failure)).message);
    if (!REFUSALS.includes(reply.status)) return reply;
    await reply.text();
    return undefined;
  }
}
