import type { QueueSettings } from "../../../model/topology.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";

/** The columns of `/api/queues` that `settingsOf` reads. */
export const SETTINGS_COLUMNS = "durable,auto_delete,exclusive,arguments,policy,effective_policy_definition";

const AGE_UNITS_MS: Record<string, number> = {
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  D: 86_400_000,
  M: 30 * 86_400_000,
  Y: 365 * 86_400_000,
};

/** How one broker applies the settings of one queue, where the brokers or their queue types differ. */
export interface SettingsRules {
  readonly type: string;
  readonly internal: boolean;
  /** Whether a policy's `overflow` overrides the queue's `x-overflow`, rather than the other way round. */
  readonly policySetsOverflow: boolean;
  /**
   * Whether the queue supports the overflow mode `reject-publish-dlx`. If not, a full queue with that mode drops its
   * oldest message.
   */
  readonly canRejectToDlx: boolean;
  /** The delivery limit of a queue that sets none. `false` if this type of queue ignores delivery limits. */
  readonly deliveryLimit: number | false | undefined;
}

/**
 * Combines a queue's arguments with its policy. If both set the same limit, LavinMQ and RabbitMQ apply the lower value.
 */
export function settingsOf(queue: Item, rules: SettingsRules): QueueSettings {
  const { arguments: args, effective_policy_definition: policy } = queue as Record<string, Item | null | undefined>;
  const limit = (name: string): number | undefined => {
    const [own, fromPolicy] = [numberAt(args, `x-${name}`), numberAt(policy, name)];
    // RabbitMQ takes a negative delivery limit to mean that there is none.
    const limits = [own, fromPolicy].flatMap((value) => (value === undefined ? [] : value < 0 ? Infinity : value));
    return limits.length > 0 ? Math.min(...limits) : undefined;
  };
  const text = (name: string, policyFirst = false): string | undefined => {
    const [own, fromPolicy] = [args?.[`x-${name}`], policy?.[name]];
    const value = policyFirst ? (fromPolicy ?? own) : (own ?? fromPolicy);
    return typeof value === "string" ? value : undefined;
  };
  const overflow = text("overflow", rules.policySetsOverflow);
  const rejects = overflow === "reject-publish" || (overflow === "reject-publish-dlx" && rules.canRejectToDlx);
  const deliveryLimit = rules.deliveryLimit === false ? undefined : (limit("delivery-limit") ?? rules.deliveryLimit);
  return {
    type: rules.type,
    temporary: queue.exclusive === true || queue.auto_delete === true || undefined,
    internal: rules.internal || undefined,
    durable: typeof queue.durable === "boolean" ? queue.durable : undefined,
    maxLength: limit("max-length"),
    maxBytes: limit("max-length-bytes"),
    overflow: rejects ? overflow : undefined,
    messageTtlMs: rules.type === "stream" ? ageMs(text("max-age", true)) : limit("message-ttl"),
    expiresMs: limit("expires"),
    deliveryLimit: deliveryLimit === Infinity ? undefined : deliveryLimit,
    deadLetterExchange: text("dead-letter-exchange"),
    deadLetterRoutingKey: text("dead-letter-routing-key"),
    policy: textAt(queue, "policy"),
  };
}

/** Reads a stream's `max-age`, such as `7D`. */
function ageMs(age = ""): number | undefined {
  const [, count, unit] = /^(\d+)([smhDMY])$/.exec(age) ?? [];
  return unit === undefined ? undefined : Number(count) * AGE_UNITS_MS[unit]!;
}
