import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../runtime/clock.js";
import { Timestamps } from "../runtime/timestamps.js";
import { SerialQueue } from "../runtime/serial-queue.js";
import { Collection } from "./collection.js";
import type { Column } from "./column.js";
import { endedTable, inventory, inventoryOf, type Inventory } from "./inventory.js";
import type { Labels, Metric, Role, StartTimes } from "../model/metric.js";
import { SeriesTable } from "./series-table.js";
import type { Shaper } from "./shaper.js";

export interface Identity {
  /** `service.name`, and `job` on `/metrics`. */
  readonly service: string;
  /** `service.instance.id`, and `instance` on `/metrics`. */
  readonly instance: string;
  /** The other resource attributes. */
  readonly attributes: Labels;
}

/** What the commits of one moment give the exporters. The tables stay as they are until the publisher has finished. */
export interface Change {
  readonly resource: Resource;
  readonly timeMs: number;
  /** Tables with new values in their `live` listing. */
  readonly updated: SeriesTable[];
  /** Tables with series in their `ended` listing, and the common labels that those had. */
  readonly ended: { table: SeriesTable; commonLabels: Labels }[];
}

export interface Sample {
  labels: Labels;
  value: number;
}

/** One step in the life of a resource. */
export interface Transaction {
  /** Collections to commit, each under the resource's role unless it names another. */
  commit?: readonly { collection: Collection; role?: Role }[];
  /** A table whose open collection is dropped. */
  discard?: SeriesTable;
  /** Tables whose series end. */
  end?: readonly SeriesTable[];
}

export interface ResourceOptions {
  identity: Identity;
  /** On every point, beside the role. */
  labels: Labels;
  /** Whether points carry `broker.role`. */
  hasRole: boolean;
  maxSeries: number;
  clock: Clock;
  /** Makes what is exported differ from what is collected. */
  shaper?: Shaper;
  /** Must not reject. */
  publish: (change: Change) => Promise<void>;
}

const ROLE = "broker.role";

/** A broker, a scrape, the host or the gateway: its tables, its role, and the order of its commits. */
export class Resource {
  readonly identity: Identity;
  readonly key: string;
  readonly identifyingAttributes: Labels;
  readonly createdAtMs: number;
  readonly tables: SeriesTable[] = [];
  role: Role = "unknown";
  starts: StartTimes = {};
  readonly stamps: Timestamps;
  readonly shaper: Shaper | undefined;
  maxSeries: number;

  readonly #options: ResourceOptions;
  readonly #labelsByRole = new Map<Role, Labels>();
  /** What has been committed and has not yet reached the exporters. */
  #gathered: Change | undefined;
  /** The collected tables behind it. */
  readonly #touched: SeriesTable[] = [];
  readonly #updated: SeriesTable[] = [];
  #attributes: Labels;
  #reported: Labels = {};
  readonly #turns = new SerialQueue();

  constructor(options: ResourceOptions) {
    this.#options = options;
    const { service, instance, attributes } = (this.identity = options.identity);
    this.key = `${service}/${instance}`;
    this.identifyingAttributes = { "service.name": service, "service.instance.id": instance };
    this.#attributes = { ...attributes, ...this.identifyingAttributes };
    this.stamps = new Timestamps(options.clock);
    this.shaper = options.shaper;
    this.maxSeries = options.maxSeries;
    this.createdAtMs = options.clock.now();
  }

  /** The same object for as long as nothing in it changes. */
  get attributes(): Labels {
    return this.#attributes;
  }

  /** Attributes that the source itself reported. */
  get reportedAttributes(): Labels {
    return this.#reported;
  }

  set reportedAttributes(reported: Labels) {
    if (reported === this.#reported || isDeepStrictEqual(reported, this.#reported)) return;
    this.#reported = reported;
    this.#attributes = { ...this.identity.attributes, ...reported, ...this.identifyingAttributes };
  }

  /** The labels on every point. One role always gives the same object. */
  commonLabels(role = this.role): Labels {
    const { hasRole, labels } = this.#options;
    if (!hasRole) return labels;
    if (!this.#labelsByRole.has(role)) this.#labelsByRole.set(role, { ...labels, [ROLE]: role });
    return this.#labelsByRole.get(role)!;
  }

  /** @param name That of its endpoint. */
  addTable(name?: string): SeriesTable {
    const table = new SeriesTable(Object.keys(this.commonLabels()), name);
    this.tables.push(table);
    return table;
  }

  /** Starts a collection, once the table's previous one has left. */
  async open(table: SeriesTable): Promise<Collection> {
    if (this.#updated.includes(table)) await this.flush();
    const elsewhere = this.tables.reduce((sum, other) => sum + (other === table ? 0 : other.live.length), 0);
    return new Collection(table, this.maxSeries - elsewhere);
  }

  /**
   * Runs `prepare` when earlier transactions are done, and applies what it returns. `prepare` may set the role; the
   * series of every table that had another one then end in the same transaction.
   *
   * A round makes several commits within milliseconds, and a request costs more than the points of most. So they
   * share a timestamp and wait for `flush`.
   */
  transact(prepare: () => Transaction): Promise<void> {
    return this.#turns.run(() => this.#apply(prepare));
  }

  /** Resolves when everything committed so far has reached the exporters. */
  flush(): Promise<void> {
    return this.#turns.run(() => this.#publish());
  }

  /** Runs `read` when earlier transactions are done. Later ones wait for it, so the tables stand still while it pauses. */
  holdStill(read: () => Promise<void>): Promise<void> {
    return this.#turns.run(read);
  }

  /** The current series of a gauge or counter, hidden ones included, without decoding their labels. */
  columns(metric: Metric): Column[] {
    const columns: Column[] = [];
    for (const table of this.tables) for (const column of table.columns(metric)) columns.push(column);
    return columns;
  }

  /** The current series of a metric that has few. */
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

  /** The tables that `/metrics` shows. Failing endpoints are left out. */
  shown(): SeriesTable[] {
    return this.#exported(this.tables.filter((table) => !table.failing));
  }

  /** Changes whenever `inventory` would. */
  get revision(): number {
    return this.tables.reduce((sum, table) => sum + this.#exportedOf(table).revision, 0);
  }

  /** The series that backends hold as current, as chunks of JSON for `endEarlier`. */
  inventory(): AsyncIterable<Inventory> {
    return inventoryOf(this.#exported(this.tables));
  }

  /** Ends the series on a chunk of an earlier process's inventory, but for those that go on. Rejects a damaged one. */
  endEarlier(saved: unknown): Promise<void> {
    return this.#turns.run(async () => {
      for (const entry of inventory.parse(saved)) {
        const table = endedTable(entry, this.#exported(this.tables));
        (this.#gathered ??= this.#startChange()).ended.push({ table, commonLabels: entry.commonLabels });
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
    if (discard?.isUntidy) await discard.compact();
    const updated = commit.map(({ collection }) => collection.table);
    const ending = (this.commonLabels() === labelsBefore ? end : this.tables).filter(
      (table) => table.live.length > 0 && !updated.includes(table),
    );
    const touched = [...ending, ...updated];
    if (touched.length === 0) return;
    if (touched.some((table) => this.#touched.includes(table))) await this.#publish();

    const { shaper } = this;
    const change = (this.#gathered ??= this.#startChange());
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
      collection.table.commit({ timeMs: change.timeMs, commonLabels: this.commonLabels(role), starts: this.starts });
    }
    if (shaper) for (const table of updated) await shaper.shape(table);
  }

  #startChange(): Change {
    return { resource: this, timeMs: this.stamps.next(), updated: [], ended: [] };
  }

  async #publish(): Promise<void> {
    const change = this.#gathered;
    if (!change) return;
    try {
      await this.#options.publish(change);
    } finally {
      for (const table of this.#touched.splice(0)) table.pins--;
      for (const table of this.shaper ? [...this.#updated, ...change.updated] : this.#updated) {
        table.published();
        if (table.isUntidy) await table.compact();
      }
      this.#updated.length = 0;
      this.#gathered = undefined;
    }
  }
}
