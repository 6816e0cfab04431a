import { GatewayError, type Problem } from "../../../model/errors.js";
import { quoted } from "../../../model/remote-text.js";
import type { Clock } from "../../../runtime/clock.js";
import { Cache } from "../../shared/cache.js";
import type { Call } from "../../shared/json-api.js";

/** Access is checked seldom, because each refusal puts a line in the broker's log and there may be thousands of vhosts. */
const MAX_AGE_MS = 120_000;
const NAMES_SHOWN = 5;

export interface AccessRules {
  /** Tells the operator how to let the user see a vhost. */
  readonly hint: string;
  /** Whether the user may list a vhost's queues. Needed for a broker that lists the vhost itself to any user. */
  readonly mayList?: (call: Call, vhost: string) => Promise<boolean>;
}

/** Tells an empty vhost from one that the user may not see. In both cases the broker answers 200 with no queues. */
export class VhostAccess {
  readonly #listed: Cache<Set<string>>;
  #visible = new Map<string, Cache<boolean>>();

  constructor(
    private readonly rules: AccessRules,
    private readonly vhosts: readonly string[] | undefined,
    private readonly clock: Clock,
  ) {
    this.#listed = new Cache(clock);
  }

  /**
   * Returns the monitored vhosts that the management user may not see, with a warning if there are any. Throws if the
   * user sees none of the monitored vhosts.
   */
  async check(call: Call, withQueues: ReadonlySet<string>): Promise<{ hidden: Set<string>; warning?: Problem }> {
    const { vhosts } = this;
    const { hint, mayList } = this.rules;
    const accountedFor = vhosts ? vhosts.every((vhost) => withQueues.has(vhost)) : !mayList && withQueues.size > 0;
    const rule = { version: withQueues.size, maxAgeMs: ({ size }: Set<string>) => (size > 0 ? MAX_AGE_MS : 0) };
    const listed = accountedFor ? withQueues : await this.#listed.get(rule, () => listVhosts(call, withQueues));
    const wanted = vhosts ?? [...listed];

    const hidden = new Set<string>();
    const visible = new Map<string, Cache<boolean>>();
    for (const vhost of wanted.filter((name) => !withQueues.has(name))) {
      if (!listed.has(vhost)) hidden.add(vhost);
      else if (mayList) {
        const cache = this.#visible.get(vhost) ?? new Cache<boolean>(this.clock);
        visible.set(vhost, cache);
        if (!(await cache.get({ maxAgeMs: MAX_AGE_MS }, () => mayList(call, vhost)))) hidden.add(vhost);
      }
    }
    this.#visible = visible;

    if (hidden.size === new Set(wanted).size) {
      const message = "the management user sees none of the watched vhosts, so the health of queues is unknown";
      throw new GatewayError("NO_VHOST_ACCESS", { message, hint });
    }
    if (hidden.size === 0) return { hidden };
    const names = [...hidden].slice(0, NAMES_SHOWN).map((vhost) => JSON.stringify(quoted(vhost)));
    const more = hidden.size > NAMES_SHOWN ? ` and ${hidden.size - NAMES_SHOWN} more` : "";
    const message = `the management user does not see vhost ${names.join(", ")}${more}, so the health of queues there is unknown`;
    return { hidden, warning: { code: "VHOST_HIDDEN", message, hint } };
  }
}

/**
 * Lists the names of the vhosts. If a proxy answers 404 for `/api/vhosts`, only the vhosts that are known to have
 * queues are returned.
 */
async function listVhosts(call: Call, known: ReadonlySet<string>): Promise<Set<string>> {
  const names = new Set(known);
  for (const { name } of (await call.list("/api/vhosts?columns=name&disable_stats=true", [404])) ?? []) {
    if (typeof name === "string") names.add(name);
  }
  return names;
}
