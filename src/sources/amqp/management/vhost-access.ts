import type { Clock } from "../../../runtime/clock.js";
import { GatewayError, type Problem } from "../../../model/errors.js";
import type { AmqpConfig } from "../config.js";
import type { HttpClient } from "../../../runtime/http/client.js";
import { eachRow } from "./api.js";

/** Each refusal puts a line in the broker's log, and there may be thousands of empty vhosts. */
const VERDICT_LIFETIME_MS = 120_000;
const NAMES_SHOWN = 5;

/**
 * Tells an empty vhost from one that the user may not see: both brokers answer 200 and leave its queues out.
 * RabbitMQ even lists such a vhost to a monitoring user, and refuses only a call that names it.
 */
export class VhostAccess {
  #verdicts = new Map<string, { visible: boolean; atMs: number }>();

  constructor(
    private readonly config: Pick<AmqpConfig, "type" | "vhosts">,
    private readonly clock: Clock,
  ) {}

  /** Returns a warning if some vhosts are hidden, and throws if all are. */
  async check(client: HttpClient, withQueues: ReadonlySet<string>, signal: AbortSignal): Promise<Problem | undefined> {
    const { type, vhosts } = this.config;
    const earlier = this.#verdicts;
    const verdicts: typeof earlier = new Map();
    const accountedFor = vhosts
      ? vhosts.every((vhost) => withQueues.has(vhost))
      : type === "lavinmq" && withQueues.size > 0;
    const listed = accountedFor ? withQueues : await listVhosts(client, signal);
    const wanted = vhosts ?? [...listed];

    const hidden: string[] = [];
    for (const vhost of wanted.filter((name) => !withQueues.has(name))) {
      if (!listed.has(vhost)) hidden.push(vhost);
      else if (type === "rabbitmq") {
        const atMs = this.clock.monotonic();
        let verdict = earlier.get(vhost);
        if (!verdict || atMs - verdict.atMs >= VERDICT_LIFETIME_MS)
          verdict = { visible: await mayList(client, vhost, signal), atMs };
        verdicts.set(vhost, verdict);
        if (!verdict.visible) hidden.push(vhost);
      }
    }
    this.#verdicts = verdicts;

    const hint =
      type === "rabbitmq"
        ? "run `rabbitmqctl set_permissions -p VHOST USER '^$' '^$' '^$'` for each vhost, or name the ones to watch in vhosts"
        : "give the user the tag monitoring, and check the names in vhosts";
    if (hidden.length === wanted.length) {
      const message = "the management user sees no vhost that is watched, so the health of queues is unknown";
      throw new GatewayError("NO_VHOST_ACCESS", { message, hint });
    }
    if (hidden.length === 0) return undefined;
    const names = hidden.slice(0, NAMES_SHOWN).map((vhost) => JSON.stringify(vhost));
    const more = hidden.length > NAMES_SHOWN ? ` and ${hidden.length - NAMES_SHOWN} more` : "";
    return {
      code: "VHOST_HIDDEN",
      message: `the management user does not see vhost ${names.join(", ")}${more}, so the health of queues there is unknown`,
      hint,
    };
  }
}

async function listVhosts(client: HttpClient, signal: AbortSignal): Promise<Set<string>> {
  const names = new Set<string>();
  await eachRow(client, "/api/vhosts?columns=name&disable_stats=true", signal, ({ name }) => {
    if (typeof name === "string") names.add(name);
  });
  return names;
}

/** RabbitMQ 3.10 refuses with 401, and 4.x with 404. */
async function mayList(client: HttpClient, vhost: string, signal: AbortSignal): Promise<boolean> {
  const path = `/api/queues/${encodeURIComponent(vhost)}?columns=name&disable_stats=true`;
  const reply = await client.request({ path, signal, allow: [401, 403, 404] });
  await reply.text();
  return reply.status === 200;
}
