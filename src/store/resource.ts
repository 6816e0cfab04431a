import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../runtime/clock.js";
import { Timestamps } from "../runtime/timestamps.js";
import { SerialQueue } from "../runtime/serial-queue.js";
import { Collection } from "./collection.js";
import type { Column } from "./column.js";
import { endedTable, type Inventory } from "./inventory.js";
import type { Labels, Metric, Role, StartTimes } from "../model/metric.js";
import { SeriesTable } from "./series-table.js";
import type { Shaper } from "./shaper.js";

export interface Identity {
  /** `service.name`, and `job` on `/metrics`. */
  readonly service: string;
  /** `service.instance.id`, and `instance` on `/metrics`. */
  readonly instance: string;
  /** Tells apart discovered scrapes that have the same job and instance, and differ only in their other labels. */
  readonly variant?: string;
  /** The other resource attributes. */
  readonly attributes: Labels;
}

/**
 * The newly committed values and stale markers of one target, which are handed to the exporters together. The tables do
 * not change until the exporters have finished reading them.
 */
export interface Change {
  readonly resource: Resource;
  readonly timeMs: number;
  /** The tables whose current series have new values to export. */
  readonly updated: SeriesTable[];
  /**
   * The tables that have series to mark as stale, each with the gateway-added labels (such as `broker.role`) that those
   * series were exported with.
   */
  readonly ended: { table: SeriesTable; commonLabels: Labels }[];
}

export interface Sample {
  labels: Labels;
  value: number;
}

/** Changes to a resource's tables that are applied together. */
export interface Transaction {
  /**
   * The collected values to commit. They are labelled with the broker's current role (`broker.role`), unless `role`
   * gives another.
   */
  commit?: readonly { collection: Collection; role?: Role }[];
  /** A table whose uncommitted collection is dropped. */
  discard?: SeriesTable;
  /** The tables whose series are marked as stale. */
  end?: readonly SeriesTable[];
}

export interface ResourceOptions {
  identity: Identity;
  /** The labels that every data point gets, in addition to `broker.role`. */
  labels: Labels;
  /** Whether points carry `broker.role`. */
  hasRole: boolean;
  maxSeries: number;
  clock: Clock;
  /**
   * Applies the relabel rules, and adds the label of the owning team, to the collected series before they are exported.
   */
  shaper?: Shaper;
  /** Hands a change to the exporters. The promise must not reject. */
  publish: (change: Change) => Promise<void>;
}

const ROLE = "broker.role";
const NO_LABELS: Labels = {};

/**
 * The stored series of one broker, one scrape target, the host or the gateway itself, which are exported as one OTLP
 * resource. It holds the tables of series and the broker's cluster role, and applies updates to them one at a time.
 */
export class Resource {
  readonly identity: Identity;
  readonly key: string;
  readonly identifyingAttributes: Labels;
  readonly createdAtMs: number;
  readonly tables: SeriesTable[] = [];
  role: Role = "unknown";
  starts: StartTimes = {};
  readonly timestamps: Timestamps;
  readonly shaper: Shaper | undefined;
  maxSeries: number;
  /**
   * A hook that is called with the updated tables before their points go to the exporters. The tables do not change
   * until its promise resolves.
   */
  beforePublish: ((tables: readonly SeriesTable[]) => Promise<void>) | undefined;

  readonly #options: ResourceOptions;
  readonly #labelsByRole = new Map<Role, Labels>();
  /** The commits that have not yet been handed to the exporters. */
  #unpublished: Change | undefined;
  /**
   * The tables that have changes not yet handed to the exporters. These are the tables as collected, not their
   * relabelled copies.
   */
  readonly #touched: SeriesTable[] = [];
  readonly #updated: SeriesTable[] = [];
  #attributes: Labels;
  #reported: Labels = {};
  readonly #transactions = new SerialQueue();

  constructor(options: ResourceOptions) {
    this.#options = options;
    const { service, instance, variant = "", attributes } = (this.identity = options.identity);
    this.key = `${service}/${instance}${variant}`;
    this.identifyingAttributes = { "service.name": service, "service.instance.id": instance };
    this.#attributes = { ...attributes, ...this.identifyingAttributes };
    this.timestamps = new Timestamps(options.clock);
    this.shaper = options.shaper;
    this.maxSeries = options.maxSeries;
    this.createdAtMs = options.clock.now();
  }

  /** The resource attributes. The same object is returned until one of them changes. */
  get attributes(): Labels {
    return this.#attributes;
  }

  /** The resource attributes that the target itself reported, as in its `target_info` series. */
  get reportedAttributes(): Labels {
    return this.#reported;
  }

  set reportedAttributes(reported: Labels) {
    if (reported === this.#reported || isDeepStrictEqual(reported, this.#reported)) return;
    this.#reported = reported;
    this.#attributes = { ...this.identity.attributes, ...reported, ...this.identifyingAttributes };
  }

  /**
   * The labels that every point carries. The same object is returned for the same role, so callers can compare by
   * identity.
   */
  commonLabels(role = this.role): Labels {
    const { hasRole, labels } = this.#options;
    if (!hasRole) return labels;
    if (!this.#labelsByRole.has(role)) this.#labelsByRole.set(role, { ...labels, [ROLE]: role });
    return this.#labelsByRole.get(role)!;
  }

  /**
   * @param name The name of the endpoint that fills the table. A table without one, such as that of `up`, does not count
   * against `maxSeries`.
   * @param hasCommonLabels False if the source puts the common labels on each series itself, as for `honor_labels`.
   */
  addTable(name?: string, hasCommonLabels = true): SeriesTable {
    const table = new SeriesTable(hasCommonLabels ? Object.keys(this.commonLabels()) : [], name);
    this.tables.push(table);
    return table;
  }

  /**
   * Starts a collection. The table's previous collection is first handed to the exporters, if that has not happened
   * yet.
   */
  async open(table: SeriesTable): Promise<Collection> {
    if (this.#updated.includes(table)) await this.flush();
    const elsewhere = this.tables.reduce(
      (sum, other) => sum + (other === table || !other.name ? 0 : other.live.length),
      0,
    );
    return new Collection(table, this.maxSeries - elsewhere);
  }

  /**
   * Runs `prepare` after all earlier transactions, and applies the transaction that it returns. If `prepare` changes
   * the broker's role, all series that carry the old `broker.role` label are marked as stale in the same transaction.
   * Polling one target makes several commits within milliseconds, and most are too small to be worth an export request
   * of their own. They therefore share a timestamp, and are not exported until `flush`.
   */
  transact(prepare: () => Transaction): Promise<void> {
    return this.#transactions.run(() => this.#apply(prepare));
  }

  /** Resolves when everything committed so far has reached the exporters. */
  flush(): Promise<void> {
    return this.#transactions.run(() => this.#publish());
  }

  /**
   * Runs `read` after all earlier transactions. Later transactions wait for it, so the tables do not change while it
   * awaits.
   */
  withTablesLocked(read: () => Promise<void>): Promise<void> {
    return this.#transactions.run(read);
  }

  /**
   * The current series of a gauge or counter, including series that are not exported, without decoding their labels.
   */
  columns(metric: Metric): Column[] {
    const columns: Column[] = [];
    for (const table of this.tables) for (const column of table.columns(metric)) columns.push(column);
    return columns;
  }

  /** The current series of a metric, with their labels decoded. Use `columns` for a metric that has many series. */
  samples(metric: Metric): Sample[] {
    return this.columns(metric).flatMap((column) =>
      Array.from({ length: column.length }, (_, index) => ({
        labels: column.labels(index),
        value: column.value(index),
      })),
    );
  }

  /** The current value of the series with exactly these labels, found without a scan. */
  value(metric: Metric, labels: Labels = {}): number | undefined {
    for (const table of this.tables) {
      const value = table.value(metric, labels);
      if (value !== undefined) return value;
    }
    return undefined;
  }

  /** The sum of the current series that have all of `labels`; `undefined` if there is none. */
  total(metric: Metric, labels: Labels = {}): number | undefined {
    const wanted = Object.entries(labels);
    const found = this.samples(metric).filter((sample) => wanted.every(([key, value]) => sample.labels[key] === value));
    return found.length > 0 ? found.reduce((sum, sample) => sum + sample.value, 0) : undefined;
  }

  /** The tables that `/metrics` shows. A table whose latest collection failed is left out. */
  shown(): SeriesTable[] {
    return this.#exported(this.tables.filter((table) => !table.failing));
  }

  /** The tables that currently have series to export, after any relabel rules. */
  exportedTables(): SeriesTable[] {
    return this.#exported(this.tables);
  }

  /** Flags every series, also one that has ended, as not yet written to the list of exported series on disk. */
  forgetSaved(): void {
    for (const table of this.tables) this.#exportedOf(table).forgetSaved();
  }

  /**
   * Takes one chunk of the list of series that the gateway saved before its restart, and sends stale markers for the
   * series that it no longer exports.
   */
  endEarlier(chunk: Inventory): Promise<void> {
    return this.#transactions.run(async () => {
      for (const entry of chunk) {
        const table = endedTable(entry, this.exportedTables());
        (this.#unpublished ??= this.#startChange()).ended.push({ table, commonLabels: entry.commonLabels });
      }
      await this.#publish();
    });
  }

  #exportedOf(table: SeriesTable): SeriesTable {
    return this.shaper ? this.shaper.shapedOf(table) : table;
  }

  #exported(tables: readonly SeriesTable[]): SeriesTable[] {
    return tables.map((table) => this.#exportedOf(table)).filter(({ live }) => live.length > 0);
  }

  async #apply(prepare: () => Transaction): Promise<void> {
    const labelsBefore = this.commonLabels();
    const { commit = [], end = [], discard } = prepare();
    discard?.discard();
    if (discard?.needsCompaction) await discard.compact();
    const updated = commit.map(({ collection }) => collection.table);
    const ending = (this.commonLabels() === labelsBefore ? end : this.tables).filter(
      (table) => table.live.length > 0 && !updated.includes(table),
    );
    const touched = [...ending, ...updated];
    if (touched.length === 0) return;
    if (touched.some((table) => this.#touched.includes(table))) await this.#publish();

    const { shaper } = this;
    const change = (this.#unpublished ??= this.#startChange());
    this.#touched.push(...touched);
    this.#updated.push(...updated);
    for (const collected of touched) {
      const table = this.#exportedOf(collected);
      collected.pins++;
      change.ended.push({ table, commonLabels: table.last?.commonLabels ?? {} });
      if (updated.includes(collected)) change.updated.push(table);
    }
    for (const table of ending) {
      table.endAll();
      shaper?.shapedOf(table).endAll();
    }
    for (const { collection, role } of commit) {
      const commonLabels = collection.table.commonKeys.length > 0 ? this.commonLabels(role) : NO_LABELS;
      collection.table.commit({ timeMs: change.timeMs, commonLabels, starts: this.starts });
    }
    if (shaper) for (const table of updated) await shaper.shape(table);
  }

  #startChange(): Change {
    return { resource: this, timeMs: this.timestamps.next(), updated: [], ended: [] };
  }

  async #publish(): Promise<void> {
    const change = this.#unpublished;
    if (!change) return;
    try {
      await this.beforePublish?.(change.updated);
      await this.#options.publish(change);
    } finally {
      for (const table of this.#touched.splice(0)) table.pins--;
      for (const table of this.shaper ? [...this.#updated, ...change.updated] : this.#updated) {
        table.published();
        if (table.needsCompaction) await table.compact();
      }
      this.#updated.length = 0;
      this.#unpublished = undefined;
    }
  }
}
