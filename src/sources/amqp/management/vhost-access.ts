import { GatewayError, type Problem } from "../../../model/errors.js";
import { quoted } from "../../../model/peer-text.js";
import type { Clock } from "../../../runtime/clock.js";
import { eachItem, type Call } from "./api.js";
import { Cache } from "../../shared/cache.js";

/** Each refusal puts a line in the broker's log, and there may be thousands of empty vhosts. */
const LIFETIME_MS = 120_000;
const NAMES_SHOWN = 5;

export interface AccessRules {
  /** How to let the user see a vhost. */
  readonly hint: string;
  /** For a broker that lists a vhost even to a user who may not see its queues. */
  readonly mayList?: (call: Call, vhost: string) => Promise<boolean>;
}

/** Tells an empty vhost from one that the user may not see: both brokers answer 200 and leave its queues out. */
export class VhostAccess {
  readonly #listed: Cache<Set<string>>;
  #visible = new Map<string, Cache<boolean>>();

  constructor(
    private readonly rules: AccessRules,
    private readonly vhosts: readonly string[] | undefined,
    private readonly clock: Clock,
  ) {
    this.#listed = new Cache(clock, ({ size }) => (size > 0 ? LIFETIME_MS : 0));
  }

  /** Returns a warning if some vhosts are hidden, and throws if all are. */
  async check(call: Call, withQueues: ReadonlySet<string>): Promise<Problem | undefined> {
    const { vhosts } = this;
    const { hint, mayList } = this.rules;
    const accountedFor = vhosts ? vhosts.every((vhost) => withQueues.has(vhost)) : !mayList && withQueues.size > 0;
    const listed = accountedFor
      ? withQueues
      : await this.#listed.get(() => listVhosts(call, withQueues), withQueues.size);
    const wanted = vhosts ?? [...listed];

    const hidden: string[] = [];
    const visible = new Map<string, Cache<boolean>>();
    for (const vhost of wanted.filter((name) => !withQueues.has(name))) {
      if (!listed.has(vhost)) hidden.push(vhost);
      else if (mayList) {
        const kept = this.#visible.get(vhost) ?? new Cache<boolean>(this.clock, () => LIFETIME_MS);
        visible.set(vhost, kept);
        if (!(await kept.get(() => mayList(call, vhost)))) hidden.push(vhost);
      }
    }
    this.#visible = visible;

    if (hidden.length === wanted.length) {
      const message = "the management user sees no vhost that is watched, so the health of queues is unknown";
      throw new GatewayError("NO_VHOST_ACCESS", { message, hint });
    }
    if (hidden.length === 0) return undefined;
    const names = hidden.slice(0, NAMES_SHOWN).map((vhost) => JSON.stringify(quoted(vhost)));
    const more = hidden.length > NAMES_SHOWN ? ` and ${hidden.length - NAMES_SHOWN} more` : "";
    return {
      code: "VHOST_HIDDEN",
      message: `the management user does not see vhost ${names.join(", ")}${more}, so the health of queues there is unknown`,
      hint,
    };
  }
}

/** A proxy may pass on only some paths. The vhosts that are known then stand for all. */
async function listVhosts(call: Call, known: ReadonlySet<string>): Promise<Set<string>> {
  const names = new Set(known);
  await eachItem(
    call,
    "/api/vhosts?columns=name&disable_stats=true",
    ({ name }) => {
      if (typeof name === "string") names.add(name);
    },
    [404],
  );
  return names;
}
