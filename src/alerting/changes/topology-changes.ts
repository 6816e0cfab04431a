/**
 * Finds the changes to a broker's queues, bindings and policies by comparing each list from the broker with the
 * previous one.
 */
import * as z from "zod";
import { formatBytes, formatDuration } from "../../model/format.js";
import type { Labels } from "../../model/metric.js";
import type {
  BindingDefinition,
  Listing,
  PolicyDefinition,
  QueueDefinition,
  QueueSettings,
} from "../../model/topology.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { queueKey } from "../../sources/shared/queue-name.js";
import { digestOf } from "../notify/digest.js";
import { clusterLabelsOf, isShortLived, type BrokerView } from "./broker-view.js";
import type { TimelineEntry } from "./change.js";
import { compareLists, type Baseline, type Differences } from "./compare-lists.js";

/**
 * A list of queues, bindings or policies with more items than this is not saved to disk. Changes to such a list while
 * the gateway is stopped are therefore not recorded.
 */
const MAX_SAVED_ITEMS = 10_000;
const MAX_DEFINITION_LENGTH = 200;

/** The queue settings whose changes are recorded, each with its display name and a function that formats its value. */
const SETTINGS: { [Key in keyof QueueSettings]: [string, (value: NonNullable<QueueSettings[Key]>) => string] } = {
  type: ["type", String],
  policy: ["policy", String],
  maxLength: ["length limit", String],
  maxBytes: ["size limit", formatBytes],
  overflow: ["overflow", String],
  messageTtlMs: ["message TTL", formatDuration],
  deliveryLimit: ["delivery limit", String],
  deadLetterExchange: ["dead-letter exchange", (name) => name || "(default)"],
  deadLetterRoutingKey: ["dead-letter routing key", String],
  deadLetterQueue: ["dead message queue", String],
};
const SETTING_KEYS = Object.keys(SETTINGS) as (keyof QueueSettings)[];

const name = z.string();
const savedBaseline = <Item>(item: z.ZodType<Item>) =>
  z.object({ scope: name, listedMs: z.number(), items: z.array(item), hiddenVhosts: z.array(name) }).nullable();
const SAVED = {
  queues: savedBaseline<QueueDefinition>(z.object({ vhost: name, name, settings: z.looseObject({}) })),
  bindings: savedBaseline<BindingDefinition>(
    z.looseObject({ vhost: name, destination: name, destinationType: z.enum(["queue", "exchange"]), routingKey: name }),
  ),
  policies: savedBaseline<PolicyDefinition>(
    z.looseObject({ vhost: name, name, pattern: name, definition: z.looseObject({}) }),
  ),
};

interface Items {
  queues: QueueDefinition;
  bindings: BindingDefinition;
  policies: PolicyDefinition;
}

/**
 * Changes of one type that were found together, such as all newly declared queues. `entryAt` builds each description on
 * demand, because most of a bulk change is only counted.
 */
export interface Batch {
  readonly kind: TimelineEntry["kind"];
  readonly change: TimelineEntry["change"];
  readonly timeMs: number;
  readonly afterMs: number;
  readonly count: number;
  entryAt(index: number): Pick<TimelineEntry, "labels" | "text">;
}

export class TopologyChanges {
  readonly #baselines: { [List in keyof Items]?: Baseline<Items[List]> } = {};
  readonly #savedLists = new Set<keyof Items>();
  /**
   * A hash of the broker's url and its vhost and queue filters. Saved lists with another hash are ignored, since
   * comparing them would show false changes.
   */
  readonly #scope: string;
  /**
   * Set while some new bindings point to queues that are not in the list of queues yet. It holds the time of that list,
   * so that the bindings are compared again when a newer list arrives.
   */
  #awaitedQueuesAfterMs: number | undefined;

  constructor(
    private readonly broker: BrokerView,
    private readonly state: SavedState,
  ) {
    const { url, vhosts, queues } = broker.config;
    this.#scope = digestOf([url, vhosts, queues.include, queues.exclude]);
    for (const list of ["queues", "bindings", "policies"] as const) {
      const saved = state.load<{ scope: string } | null>(`changes-${list}`, SAVED[list]);
      if (saved?.scope === this.#scope) Object.assign(this.#baselines, { [list]: saved });
    }
  }

  /** Whether the broker's queues, bindings or policies have been fetched again since the last comparison. */
  get isDue(): boolean {
    const topology = this.broker.topology();
    return (
      this.#isNew("queues", topology.queues) ||
      this.#isNew("bindings", topology.bindings) ||
      this.#isNew("policies", topology.policies)
    );
  }

  /**
   * Compares each newly fetched list with the previous one. It passes the changes to `record` before it saves the new
   * list.
   */
  *compare(record: (batch: Batch) => void): Generator<void, void> {
    const { queues, bindings, policies } = this.broker.topology();
    if (policies && this.#isNew("policies", policies)) yield* this.#comparePolicies(policies, record);
    if (queues && this.#isNew("queues", queues)) yield* this.#compareQueues(queues, record);
    const hasAwaitedQueues =
      this.#awaitedQueuesAfterMs !== undefined && this.#awaitedQueuesAfterMs !== queues?.listedMs;
    if (queues && bindings && (this.#isNew("bindings", bindings) || hasAwaitedQueues))
      yield* this.#compareBindings(bindings, queues, record);
  }

  #isNew(list: keyof Items, listing: Listing<unknown> | undefined): boolean {
    return listing !== undefined && listing.listedMs !== this.#baselines[list]?.listedMs;
  }

  *#compareQueues(listing: Listing<QueueDefinition>, record: (batch: Batch) => void): Generator<void, void> {
    const found = yield* compareLists<QueueDefinition>(this.#baselines.queues, listing, {
      keyOf: queueKey,
      isSame: (a, b) =>
        a.name === b.name && a.vhost === b.vhost && describeSettings(a.settings) === describeSettings(b.settings),
      isWanted: (queue) => !isShortLived(queue),
      // RabbitMQ lists a queue whose node is down without its policy.
      isUncovered: (_, listed) => listed?.state === "down",
    });
    const isWatched = ({ vhost, name }: QueueDefinition): boolean => this.broker.isWatched(vhost, name);
    const entry = ({ vhost, name }: QueueDefinition, verb: string) => ({
      labels: { vhost, queue: name },
      text: `Queue ${name} ${verb}`,
    });
    const batch = this.#batcher("queues", listing, record);
    batch("queue", "added", found.added.filter(isWatched), (queue) => entry(queue, "was declared"));
    batch("queue", "removed", found.removed.filter(isWatched), (queue) => entry(queue, "was deleted"));
    const changed = found.changed.filter(({ after }) => isWatched(after));
    for (const kind of ["policy", "queue"] as const) {
      const ofKind = changed.filter(
        ({ before, after }) => Boolean(before.settings.policy ?? after.settings.policy) === (kind === "policy"),
      );
      batch(kind, "changed", ofKind, ({ before, after }) => {
        const { labels, text } = entry(after, `changed: ${describeDifference(before.settings, after.settings)}`);
        const policy = after.settings.policy ?? before.settings.policy;
        return { labels: { ...labels, ...(policy && { policy }) }, text };
      });
    }
    this.#advance("queues", found, ({ vhost, name, settings }) => ({ vhost, name, settings }));
  }

  *#compareBindings(
    listing: Listing<BindingDefinition>,
    queues: Listing<QueueDefinition>,
    record: (batch: Batch) => void,
  ): Generator<void, void> {
    const isLasting = new Map<string, boolean>();
    for (const queue of queues.items) {
      if (isLasting.set(queueKey(queue), !isShortLived(queue)).size % 2000 === 0) yield;
    }
    const queueOf = ({ vhost, destination: name }: BindingDefinition): string => queueKey({ vhost, name });
    this.#awaitedQueuesAfterMs = undefined;
    const known = this.#baselines.bindings;
    let knownKeys: Set<string> | undefined;
    const found = yield* compareLists(known, listing, {
      keyOf: bindingKey,
      isSame: (a, b) =>
        a.destination === b.destination &&
        a.routingKey === b.routingKey &&
        a.source === b.source &&
        a.vhost === b.vhost &&
        a.arguments === b.arguments &&
        a.destinationType === b.destinationType,
      isWanted: (binding) => {
        const lasts = binding.destinationType === "exchange" || isLasting.get(queueOf(binding));
        if (lasts !== undefined) return lasts;
        // The binding's queue is not in the list of queues yet. A new binding is recorded only once a later list shows
        // that its queue is not temporary.
        if (!known || (knownKeys ??= new Set(known.items.map(bindingKey))).has(bindingKey(binding))) return true;
        this.#awaitedQueuesAfterMs = queues.listedMs;
        return false;
      },
      // RabbitMQ leaves out the bindings of a queue whose node is down.
      isUncovered: (binding, listed) =>
        !listed &&
        binding.destinationType === "queue" &&
        isLasting.has(queueOf(binding)) &&
        listing.coversQueue?.(binding.vhost, binding.destination) === false,
    });
    // Bindings that disappear because their queue was deleted are not recorded, since the deletion of the queue is.
    const isRecorded = (binding: BindingDefinition): boolean =>
      binding.destinationType === "exchange"
        ? this.broker.isWatched(binding.vhost)
        : isLasting.get(queueOf(binding)) === true && this.broker.isWatched(binding.vhost, binding.destination);
    const batch = this.#batcher("bindings", listing, record);
    batch("binding", "added", found.added.filter(isRecorded), (binding) => bindingEntry(binding, "added"));
    batch("binding", "removed", found.removed.filter(isRecorded), (binding) => bindingEntry(binding, "removed"));
    this.#advance("bindings", found);
  }

  *#comparePolicies(listing: Listing<PolicyDefinition>, record: (batch: Batch) => void): Generator<void, void> {
    const found = yield* compareLists<PolicyDefinition>(this.#baselines.policies, listing, {
      keyOf: queueKey,
      isSame: (a, b) => a.name === b.name && a.vhost === b.vhost && describePolicy(a) === describePolicy(b),
      isWanted: ({ vhost }) => this.broker.isWatched(vhost),
    });
    const entry = (policy: PolicyDefinition, verb: string) => ({
      labels: { vhost: policy.vhost, policy: policy.name },
      text: `Policy ${policy.name} was ${verb} (${describePolicy(policy).slice(0, MAX_DEFINITION_LENGTH)})`,
    });
    const batch = this.#batcher("policies", listing, record);
    batch("policy", "added", found.added, (policy) => entry(policy, "added"));
    batch("policy", "removed", found.removed, (policy) => entry(policy, "removed"));
    batch("policy", "changed", found.changed, ({ after }) => entry(after, "changed"));
    this.#advance("policies", found);
  }

  /**
   * Returns a function that records one type of difference, such as removed bindings, between the previous list and the
   * new one.
   */
  #batcher(list: keyof Items, { listedMs: timeMs }: Listing<unknown>, record: (batch: Batch) => void) {
    const afterMs = Math.min(timeMs, this.#baselines[list]?.listedMs ?? timeMs);
    const place = clusterLabelsOf(this.broker);
    return <Item>(
      kind: Batch["kind"],
      change: Batch["change"],
      items: Item[],
      describe: (item: Item) => { labels: Labels; text: string },
    ): void => {
      const entryAt: Batch["entryAt"] = (index) => {
        const { labels, text } = describe(items[index]!);
        return { labels: { ...place, ...labels }, text };
      };
      if (items.length > 0) record({ kind, change, timeMs, afterMs, count: items.length, entryAt });
    };
  }

  #advance<List extends keyof Items>(
    list: List,
    found: Differences<Items[List]>,
    toSaved = (item: Items[List]): unknown => item,
  ): void {
    const { baseline, added, removed, changed } = found;
    const isSameLength = baseline.items.length === this.#baselines[list]?.items.length;
    Object.assign(this.#baselines, { [list]: baseline });
    if (this.#savedLists.has(list) && isSameLength && added.length + removed.length + changed.length === 0) return;
    this.#savedLists.add(list);
    const fits = baseline.items.length <= MAX_SAVED_ITEMS;
    this.state.save(
      `changes-${list}`,
      fits ? { ...baseline, scope: this.#scope, items: baseline.items.map(toSaved) } : null,
    );
  }
}

const settingsTexts = new WeakMap<QueueSettings, string>();

/**
 * The queue settings whose changes are recorded, as one string for comparison. It is cached because many queues share
 * one settings object.
 */
function describeSettings(settings: QueueSettings): string {
  let text = settingsTexts.get(settings);
  if (text === undefined)
    settingsTexts.set(settings, (text = JSON.stringify(SETTING_KEYS.map((key) => settings[key]))));
  return text;
}

/** Describes how a queue's settings changed, such as "length limit from none to 1000, policy from none to cap". */
function describeDifference(before: QueueSettings, after: QueueSettings): string {
  return SETTING_KEYS.filter((key) => before[key] !== after[key])
    .map((key) => {
      const [title, format] = SETTINGS[key] as [string, (value: unknown) => string];
      const [from, to] = [before[key], after[key]].map((value) => (value === undefined ? "none" : format(value)));
      return `${title} from ${from} to ${to}`;
    })
    .join(", ");
}

function describePolicy({ pattern, priority, applyTo, definition }: PolicyDefinition): string {
  const settings = Object.entries(definition).map(([key, value]) => `${key} ${JSON.stringify(value)}`);
  const scope = [
    `pattern ${pattern}`,
    applyTo && applyTo !== "all" && `for ${applyTo}`,
    priority && `priority ${priority}`,
  ];
  return [...scope.filter(Boolean), ...settings.sort()].join(", ");
}

function bindingKey({
  vhost,
  source,
  destinationType,
  destination,
  routingKey,
  arguments: args,
}: BindingDefinition): string {
  return JSON.stringify([vhost, source, destinationType, destination, routingKey, args]);
}

function bindingEntry(binding: BindingDefinition, verb: string): { labels: Labels; text: string } {
  const { vhost, source, destinationType, destination, routingKey, arguments: args } = binding;
  const labels = {
    vhost,
    ...(source && { exchange: source }),
    ...(destinationType === "queue" && { queue: destination }),
  };
  if (source === undefined)
    return { labels, text: `The subscription of queue ${destination} to ${routingKey} was ${verb}` };
  const details = [routingKey && `key ${routingKey}`, args?.slice(0, MAX_DEFINITION_LENGTH)].filter(Boolean).join(", ");
  return {
    labels,
    text: `The binding from ${source} to ${destinationType} ${destination}${details && ` (${details})`} was ${verb}`,
  };
}
