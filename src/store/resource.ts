import type { Clock } from "../runtime/clock.js";
import { Stamps } from "../runtime/stamps.js";
import { Collection } from "./collection.js";
import { Column } from "./column.js";
import type { Labels, Metric, Role, StartTimes } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { SeriesTable } from "./series-table.js";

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
  /** Must not reject. */
  publish: (change: Change) => Promise<void>;
}

const ROLE = "broker.role";

/** A broker, a scrape, the host or the gateway: its tables, its role, and the order of its commits. */
export class Resource {
  readonly identity: Identity;
  readonly createdAtMs: number;
  readonly tables: SeriesTable[] = [];
  role: Role = "unknown";
  starts: StartTimes = {};
  /** Attributes that the source itself reported. */
  reportedAttributes: Labels = {};
  readonly stamps: Stamps;
  maxSeries: number;

  readonly #options: ResourceOptions;
  readonly #labelsByRole = new Map<Role, Labels>();
  /** What has been committed and has not yet reached the exporters. */
  #gathered: Change | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(options: ResourceOptions) {
    this.#options = options;
    this.identity = options.identity;
    this.stamps = new Stamps(options.clock);
    this.maxSeries = options.maxSeries;
    this.createdAtMs = options.clock.now();
  }

  get key(): string {
    return `${this.identity.service}/${this.identity.instance}`;
  }

  get attributes(): Labels {
    return { ...this.identity.attributes, ...this.reportedAttributes, ...this.identifyingAttributes };
  }

  get identifyingAttributes(): Labels {
    return { "service.name": this.identity.service, "service.instance.id": this.identity.instance };
  }

  /** The labels on every point. One role always gives the same object. */
  commonLabels(role = this.role): Labels {
    const { hasRole, labels } = this.#options;
    if (!hasRole) return labels;
    if (!this.#labelsByRole.has(role)) this.#labelsByRole.set(role, { ...labels, [ROLE]: role });
    return this.#labelsByRole.get(role)!;
  }

  addTable(): SeriesTable {
    const keys = Object.keys(this.commonLabels());
    const table = new SeriesTable(new Set([...keys, ...keys.map(prometheusLabelName), "job", "instance"]));
    this.tables.push(table);
    return table;
  }

  /** Starts a collection, once the table's previous one has left. */
  async open(table: SeriesTable): Promise<Collection> {
    if (this.#gathered?.updated.includes(table)) await this.flush();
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
    return this.#inTurn(() => this.#apply(prepare));
  }

  /** Resolves when everything committed so far has reached the exporters. */
  flush(): Promise<void> {
    return this.#inTurn(() => this.#publish());
  }

  /** The current series of a gauge or counter, hidden ones included, without decoding their labels. */
  columns(metric: Metric): Column[] {
    return this.tables.flatMap((table) =>
      table.live.runs.filter((run) => run.entry.metric.name === metric.name).map((run) => new Column(table, run)),
    );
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
      const channel = table.channels.find(metric);
      const value = channel === undefined ? undefined : table.liveValue(channel, table.labelSets.lookup(labels));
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

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => undefined);
    return done;
  }

  async #apply(prepare: () => Transaction): Promise<void> {
    const labelsBefore = this.commonLabels();
    const { commit = [], end = [], discard } = prepare();
    discard?.discard();
    await discard?.compact();
    const updated = commit.map(({ collection }) => collection.table);
    const ending = (this.commonLabels() === labelsBefore ? end : this.tables).filter(
      (table) => table.live.length > 0 && !updated.includes(table),
    );
    const touched = [...ending, ...updated];
    if (touched.length === 0) return;
    if (this.#gathered?.ended.some(({ table }) => touched.includes(table))) await this.#publish();

    const change = (this.#gathered ??= this.#startChange());
    change.updated.push(...updated);
    change.ended.push(...touched.map((table) => ({ table, commonLabels: table.last?.commonLabels ?? {} })));
    for (const table of touched) table.pins++;
    for (const table of ending) table.endAll();
    for (const { collection, role } of commit) {
      collection.table.commit({ timeMs: change.timeMs, commonLabels: this.commonLabels(role), starts: this.starts });
    }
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
      for (const { table } of change.ended) table.pins--;
      for (const table of change.updated) {
        table.exemplars.clear();
        await table.compact();
      }
      this.#gathered = undefined;
    }
  }
}
