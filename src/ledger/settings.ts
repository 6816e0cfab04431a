/** The settings of a broker's queues. Queues with equal settings share one object, as most do through a policy. */
import { broker } from "../catalog/broker.js";
import { queueSettings } from "../catalog/ledger-inputs.js";
import type { SeriesTable } from "../store/series-table.js";
import type { QueueLimits } from "./figures.js";
import { hasAnyOf, LabelSetSearch, Scratch, type Inputs } from "./inputs.js";

export interface Settings extends QueueLimits {
  /** Why the queue keeps messages by design, if it does. */
  readonly keeps: "stream" | "internal" | "standby" | undefined;
  /** Another queue dead-letters to this one. */
  readonly isDeadLetterTarget: boolean;
}

const PLAIN: Settings = {
  maxLength: Infinity,
  maxBytes: Infinity,
  messageTtlSeconds: Infinity,
  deliveryLimit: Infinity,
  refusesWhenFull: false,
  deadLetterTarget: "none",
  keeps: undefined,
  isDeadLetterTarget: false,
};

const { maxLength, maxBytes, messageTtl, deliveryLimit, refusesWhenFull, deadLetters, internal, standby } =
  queueSettings;
/**
 * The gauges that carry queue settings, in the order in which `settingsOf` expects their values. It expects the bit
 * flags from `#marks` after them.
 */
const GAUGES = [maxLength, maxBytes, messageTtl, deliveryLimit, refusesWhenFull, deadLetters, internal, standby];
const hasGauges = hasAnyOf(GAUGES);
const listsSettings = hasAnyOf([...GAUGES, queueSettings.deadLetterRoute, broker.queueInfo]);
const scratches = GAUGES.map(() => new Scratch());
const markScratch = new Scratch();
const [STREAM, INTERNAL, TARGET] = [1, 2, 4];
const ABSENT = -1;

/**
 * LavinMQ keeps a delayed exchange's messages in an internal queue, which can be recognised by its name even without
 * the management API.
 */
const DELAYED_EXCHANGE = { word: Buffer.from("amq.delayed"), name: /^amq\.delayed[-.]/ };
const STREAM_WORD = Buffer.from("stream");

/**
 * A queue counts as full from this share of its limit, because each delivery briefly takes a full queue below the
 * limit.
 */
const FULL_SHARE = 0.95;

export function isFull({ maxLength, maxBytes }: Settings, ready: number, bytes: number): boolean {
  return ready >= maxLength * FULL_SHARE || bytes >= maxBytes * FULL_SHARE;
}

function settingsOf(values: readonly number[]): Settings {
  const [length, bytes, ttl, deliveries, refuses, target, isInternal, isStandby, marks = 0] = values;
  const limit = (value = ABSENT): number => (value >= 0 ? value : Infinity);
  const isOwn = isInternal === 1 || marks & INTERNAL;
  return {
    maxLength: limit(length),
    maxBytes: limit(bytes),
    messageTtlSeconds: limit(ttl),
    deliveryLimit: limit(deliveries),
    refusesWhenFull: refuses === 1,
    deadLetterTarget: target === 1 ? "present" : target === 0 ? "missing" : "none",
    keeps: isStandby === 1 ? "standby" : marks & STREAM ? "stream" : isOwn ? "internal" : undefined,
    isDeadLetterTarget: (marks & TARGET) !== 0,
  };
}

const NO_ROUTES = { revision: "", targets: new Map<string, string[]>(), all: [] as { vhost: string; queue: string }[] };
const routeKey = (vhost = "", queue = ""): string => `${vhost.length}:${vhost}${queue}`;

/** The settings, such as TTL and length limit, of the queues whose depths are in one series table. */
export class SettingsIndex {
  /** Every distinct combination of queue settings. Each queue stores an index into this array. */
  all: Settings[] = [PLAIN];
  /**
   * The versions of the series tables from which the settings were last read, so that unchanged settings are not read
   * again.
   */
  #readFrom: unknown[] = [];
  #listedBy: readonly SeriesTable[] = [];
  #routes = NO_ROUTES;
  readonly #streams = new Map<SeriesTable, LabelSetSearch>();
  readonly #delayed = new LabelSetSearch(DELAYED_EXCHANGE.word);

  constructor(
    private readonly table: SeriesTable,
    private readonly inputs: Inputs,
  ) {}

  /**
   * Calls `assign` with each queue and the index of its settings, if any settings may have changed. When the endpoint
   * that lists the settings fails, the known settings are kept, so that a delay queue is not mistaken for an abandoned
   * queue.
   */
  update(tables: readonly SeriesTable[], assign: (labelSet: number, index: number) => void): void {
    const listing = tables.filter(listsSettings);
    const versions = [this.table.revision, ...listing.map((table) => (table === this.table ? 0 : table.last))];
    const isOwnListing = hasGauges(this.table);
    if (
      !isOwnListing &&
      versions.length === this.#readFrom.length &&
      versions.every((v, at) => v === this.#readFrom[at])
    )
      return;
    if (tables.some((table) => table.failing && !listing.includes(table) && this.#listedBy.includes(table))) return;
    this.#readFrom = versions;
    this.#listedBy = listing;

    const columns = GAUGES.map((metric, at) => this.inputs.read(metric, listing, scratches[at]!, ABSENT));
    columns.push(this.#marks(listing));
    const given = columns.flatMap((column, at) => (column ? [{ column, at }] : []));
    if (given.length === 0 && this.all.length === 1) return;

    const values = [...GAUGES.map(() => ABSENT), 0];
    const indexes = new Map([[values.join(), 0]]);
    this.all = [PLAIN];
    for (let id = 0, index = 0; id < this.table.labelSets.count; id++) {
      let differs = false;
      for (const { column, at } of given) {
        differs ||= values[at] !== column[id];
        values[at] = column[id]!;
      }
      if (differs) {
        const key = values.join();
        if (!indexes.has(key)) indexes.set(key, this.all.push(settingsOf(values)) - 1);
        index = indexes.get(key)!;
      }
      assign(id, index);
    }
  }

  /** The label set ids of the queues that a queue dead-letters to. The id is negative for a queue on another node. */
  deadLetterTargetsOf(labelSet: number): number[] {
    if (this.#routes.targets.size === 0) return [];
    const { labelSets } = this.table;
    const { vhost = "", queue } = labelSets.cachedLabels(labelSet);
    return (this.#routes.targets.get(routeKey(vhost, queue)) ?? []).map((queue) => labelSets.lookup({ vhost, queue }));
  }

  #marks(listing: readonly SeriesTable[]): Float64Array | undefined {
    const { labelSets } = this.table;
    let marks: Float64Array | undefined;
    const mark = (id: number, bit: number): void => {
      if (id >= 0) (marks ??= markScratch.take(labelSets.count, 0))[id]! |= bit;
    };
    for (const id of this.#delayed.in(this.table)) {
      if (DELAYED_EXCHANGE.name.test(labelSets.cachedLabels(id).queue ?? "")) mark(id, INTERNAL);
    }
    for (const table of listing.filter((each) => each.columns(broker.queueInfo).length > 0)) {
      if (!this.#streams.has(table)) this.#streams.set(table, new LabelSetSearch(STREAM_WORD));
      const infoOf = table.finder(broker.queueInfo, "values");
      for (const id of this.#streams.get(table)!.in(table)) {
        const { vhost = "", queue = "", queue_type } = infoOf(id) ? table.labelSets.cachedLabels(id) : {};
        if (queue_type === "stream") mark(labelSets.lookup({ vhost, queue }), STREAM);
      }
    }
    this.#readRoutes(listing);
    for (const target of this.#routes.all) mark(labelSets.lookup(target), TARGET);
    return marks;
  }

  #readRoutes(listing: readonly SeriesTable[]): void {
    const columns = listing.flatMap((table) => table.columns(queueSettings.deadLetterRoute));
    const revision = columns.map(({ table }) => `${table.name} ${table.revision}`).join();
    if (revision === this.#routes.revision) return;
    const targets = new Map<string, string[]>();
    const all = new Map<string, { vhost: string; queue: string }>();
    for (const column of columns) {
      for (let index = 0; index < column.length; index++) {
        const { vhost = "", queue, target = "" } = column.labels(index);
        targets.set(routeKey(vhost, queue), [...(targets.get(routeKey(vhost, queue)) ?? []), target]);
        all.set(routeKey(vhost, target), { vhost, queue: target });
      }
    }
    this.#routes = { revision, targets, all: [...all.values()] };
  }
}
