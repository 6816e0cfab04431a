/**
 * Lists the queues or the topic endpoints of a broker, and asks a large broker for less.
 *
 * SEMP v1 always sends every field of every queue, which is 8 KB a queue over its three views. So with many queues the
 * full listing is repeated only every few minutes. In between, SEMP v2 is asked for the needed fields of the queues
 * that are active, and the other queues keep their last values.
 */
import type { Labels } from "../../../model/metric.js";
import { nameFilter } from "../../../model/patterns.js";
import { tooManySeries } from "../../../store/collection.js";
import { SeriesIds } from "../mapping/report.js";
import type { FieldSelection, ParsedPage } from "../semp/parsed-page.js";
import { keyOf, type Identity, type Poll } from "../semp/poll.js";
import { endpoints, type EndpointKind, type EndpointView } from "../semp/requests.js";
import { v2Forms, type Attributes } from "../semp/v2-forms.js";

/**
 * The values of one queue or topic endpoint from one form of `show queue`: `detail`, `stats` or `rates`. A row is the
 * same object for as long as every listing has its queue.
 */
export interface EndpointRow extends Identity {
  readonly labels: Labels;
  readonly ids: SeriesIds;
  /** Whether the configuration's `vhosts` and `queues` filters let this queue or topic endpoint have series. */
  readonly wanted: boolean;
  values: Float64Array;
  texts: ParsedPage["texts"];
  /** Whether `values` were read from the broker in this collection. */
  isFresh: boolean;
  /** On a row of counters or rates: the queue's row of depths and its peak usage, as of the latest collection. */
  depthRow: EndpointRow | undefined;
  peakBytes: number;
}

export type Rows = Map<string, EndpointRow>;

/**
 * Describes one form of SEMP v1's `show queue` (`detail`, `stats` or `rates`), and how to update its values more
 * cheaply between two listings of all queues.
 */
export interface View {
  readonly mode: EndpointView;
  readonly fields: FieldSelection;
  /** The SEMP v2 attributes to request for the queues and topic endpoints that match `filters`. */
  readonly select: readonly string[];
  /**
   * SEMP v2 `where` filters that select the queues or topic endpoints whose values may have changed, such as those with
   * traffic. No queue may match two filters.
   */
  readonly filters: readonly string[];
  /**
   * Whether a queue of a full listing is likely to match `filters`.
   * @param before Its values in the collection before.
   */
  isActive(row: EndpointRow, before: Float64Array): boolean;
  /** If set, plain `show queue *` updates every row before SEMP v2 is asked for the active ones. */
  readonly summary?: {
    readonly fields: FieldSelection;
    update(row: EndpointRow, values: Float64Array, texts: EndpointRow["texts"]): void;
  };
  /** Updates a row from its SEMP v2 attributes, which are `undefined` if it matched no filter. */
  update(row: EndpointRow, attributes: Attributes | undefined): void;
}

/** Up to this many queues or topic endpoints, every collection lists all of them with all their fields. */
const SMALL_LISTING = 500;
const FULL_LISTING_EVERY_MS = 300_000;
/**
 * On a large broker, the longest that a new queue or topic endpoint waits for the fields that only the full SEMP v1
 * listing has.
 */
const NEW_ENDPOINT_MS = 60_000;

export class EndpointListing {
  /** The values of each queue or topic endpoint in the latest collection. */
  rows: Rows = new Map();
  /** When the latest full listing began, on the monotonic clock. */
  listedMs = -Infinity;
  /** Whether the latest full listing covered every VPN of the node. */
  isWhole = false;
  /** How many queues or topic endpoints matched the view's filters in the latest collection, or would have. */
  #activeCount = 0;
  #dueMs = -Infinity;
  #nodeKey = "";
  #isIncluded: ((name: string) => boolean) | undefined;
  readonly #nameAttribute: string;
  readonly #select: string;

  constructor(
    readonly kind: EndpointKind,
    private readonly view: View,
  ) {
    this.#nameAttribute = kind === "queue" ? "queueName" : "topicEndpointName";
    this.#select = [this.#nameAttribute, ...view.select].join();
  }

  /** Brings `rows` up to date. */
  async read(poll: Poll): Promise<void> {
    const isUpdated = this.#canSkipFullListing(poll) && (await this.#updateActive(poll));
    if (!isUpdated) await this.#listAll(poll);
  }

  /** Schedules the next full listing sooner, because a queue or topic endpoint has appeared since the last. */
  listSooner(): void {
    this.#dueMs = Math.min(this.#dueMs, this.listedMs + NEW_ENDPOINT_MS);
  }

  #newRow(poll: Poll, { vhost, name, key }: Identity, values: Float64Array): EndpointRow {
    this.#isIncluded ??= nameFilter(poll.config.queues);
    // A queue and a topic endpoint may have the same name, so topic endpoints get one more label.
    const labels: Labels =
      this.kind === "queue" ? { vhost, queue: name } : { vhost, queue: name, queue_type: "topic_endpoint" };
    const wanted = poll.wants(vhost) && this.#isIncluded(name);
    return {
      vhost,
      name,
      key,
      labels,
      ids: new SeriesIds(),
      wanted,
      values,
      texts: [],
      isFresh: true,
      depthRow: undefined,
      peakBytes: NaN,
    };
  }

  #canSkipFullListing(poll: Poll): boolean {
    const { session, node, config } = poll;
    const { size } = this.rows;
    if (size <= SMALL_LISTING || node.v1Refusal || !this.isWhole || this.#nodeKey !== session.nodeKey) return false;
    if (session.clock.monotonic() >= this.#dueMs || poll.skipsV2(v2Forms[this.kind].path, this.#select)) return false;
    // SEMP v2 takes a request for each VPN and filter, which must come to far fewer than the pages of a full listing.
    const requests = this.#vpns().size * this.view.filters.length + this.#activeCount / config.page_size;
    return requests < size / config.page_size / 2;
  }

  #vpns(): Set<string> {
    const vpns = new Set<string>();
    for (const { vhost } of this.rows.values()) vpns.add(vhost);
    return vpns;
  }

  async #listAll(poll: Poll): Promise<void> {
    const { view } = this;
    const startedMs = poll.session.clock.monotonic();
    const rows: Rows = new Map();
    let activeCount = 0;
    // A listing that fails midway has already changed some rows, so it must be repeated.
    this.#dueMs = -Infinity;
    await poll.values(
      endpoints(this.kind, view.mode),
      view.fields,
      (identity, [part], texts) => {
        const row = this.rows.get(identity.key) ?? this.#newRow(poll, identity, part!.values);
        const before = row.values;
        row.values = part!.values;
        row.texts = texts;
        row.isFresh = true;
        if (view.isActive(row, before)) activeCount++;
        rows.set(row.key, row);
      },
      { forTotals: view.mode === "detail" },
    );
    this.rows = rows;
    this.isWhole = !poll.wasRefused;
    this.listedMs = startedMs;
    this.#activeCount = activeCount;
    this.#dueMs = startedMs + FULL_LISTING_EVERY_MS;
    this.#nodeKey = poll.session.nodeKey;
  }

  /**
   * Asks SEMP v2 for the queues or topic endpoints whose values may have changed, such as those with traffic, and
   * updates all rows. Returns false if the broker refuses.
   */
  async #updateActive(poll: Poll): Promise<boolean> {
    const { view } = this;
    if (view.summary) await this.#listSummary(poll, view.summary);
    const active = new Set<EndpointRow>();
    for (const vhost of this.#vpns()) {
      const take = (attributes: Attributes): void => {
        const row = this.rows.get(keyOf([vhost, String(attributes[this.#nameAttribute])]));
        if (!row) return this.listSooner();
        active.add(row);
        view.update(row, attributes);
      };
      for (const where of view.filters) {
        if (!(await poll.tryV2(vhost, v2Forms[this.kind].path, { select: this.#select, where }, take))) return false;
      }
    }
    this.#activeCount = active.size;
    await poll.forEach(this.rows.values(), (row) => {
      row.isFresh = active.has(row);
      if (!row.isFresh) view.update(row, undefined);
    });
    return true;
  }

  /** Changes `rows` in place, since a new map in every collection would make V8 collect its whole heap as often. */
  async #listSummary(poll: Poll, summary: NonNullable<View["summary"]>): Promise<void> {
    const { rows } = this;
    for (const row of rows.values()) row.isFresh = false;
    await poll.values(
      endpoints(this.kind, ""),
      summary.fields,
      (identity, [part], texts) => {
        let row = rows.get(identity.key);
        if (!row) {
          if (rows.size > poll.out.maxSeries) throw tooManySeries();
          rows.set(identity.key, (row = this.#newRow(poll, identity, part!.values.slice())));
          this.listSooner();
        }
        row.isFresh = true;
        summary.update(row, part!.values, texts);
      },
      { forTotals: true, mayRepeat: true },
    );
    for (const row of rows.values()) if (!row.isFresh) rows.delete(row.key);
    this.isWhole = !poll.wasRefused;
  }
}
