/**
 * Lists the queues or the topic endpoints of a broker, and asks a large broker for less.
 *
 * SEMP v1 always sends every field of every queue, which is 8 KB a queue over its three views. So with many queues the
 * full listing is repeated only every few minutes. In between, SEMP v2 is asked for the needed fields of the queues
 * that are active, and the other queues keep their last values.
 */
import type { Labels } from "../../../model/metric.js";
import { nameFilter } from "../../../model/patterns.js";
import type { Values } from "../mapping/values.js";
import type { FieldSelection, ParsedPage } from "../semp/parsed-page.js";
import { keyOf, type Identity, type Poll } from "../semp/poll.js";
import { endpoints, type EndpointKind, type EndpointView } from "../semp/requests.js";
import { v2Forms, type Attributes } from "../semp/v2-forms.js";

/** The values of one queue or topic endpoint from one form of `show queue`: `detail`, `stats` or `rates`. */
export interface EndpointRow extends Identity {
  readonly labels: Labels;
  /** Whether the configuration's `vhosts` and `queues` filters let this queue or topic endpoint have series. */
  readonly wanted: boolean;
  values: Values;
  texts: ParsedPage["texts"];
  /** Whether `values` were read from the broker in this collection. */
  isFresh: boolean;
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
   * Returns the updated values of all queues or topic endpoints. `active` has the SEMP v2 attributes of those that
   * matched `filters`, under the same keys as `rows`.
   */
  update(
    rows: Rows,
    active: ReadonlyMap<string, Attributes>,
    listing: EndpointListing,
    poll: Poll,
  ): Promise<Rows> | Rows;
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
  /** The VPNs that had queues or topic endpoints in the latest full listing. */
  #vpns = new Set<string>();
  #activeCount = 0;
  #dueMs = -Infinity;
  #nodeKey = "";
  #isIncluded: ((name: string) => boolean) | undefined;

  constructor(
    readonly kind: EndpointKind,
    private readonly view: View,
  ) {}

  /** Brings `rows` up to date. */
  async read(poll: Poll): Promise<void> {
    const active = this.#canSkipFullListing(poll) ? await this.#readActive(poll) : undefined;
    if (active) this.rows = await this.view.update(this.rows, active, this, poll);
    else await this.#listAll(poll);
  }

  /**
   * Makes the record for a queue or topic endpoint that appeared since the last full listing, and schedules the next
   * full listing sooner.
   */
  newRow(poll: Poll, identity: Identity, values: Values): EndpointRow {
    this.#dueMs = Math.min(this.#dueMs, this.listedMs + NEW_ENDPOINT_MS);
    return this.#rowOf(poll, identity, values, []);
  }

  #canSkipFullListing({ session, node, config }: Poll): boolean {
    const { size } = this.rows;
    if (size <= SMALL_LISTING || node.v1Refusal || !this.isWhole || this.#nodeKey !== session.nodeKey) return false;
    // SEMP v2 takes a request for each VPN and filter, which must come to far fewer than the pages of a full listing.
    const requests = this.#vpns.size * this.view.filters.length + this.#activeCount / config.page_size;
    return session.clock.monotonic() < this.#dueMs && requests < size / config.page_size / 2;
  }

  async #listAll(poll: Poll): Promise<void> {
    const { mode, fields } = this.view;
    const startedMs = poll.session.clock.monotonic();
    const rows: Rows = new Map();
    await poll.values(
      endpoints(this.kind, mode),
      fields,
      (identity, [part], texts) => rows.set(identity.key, this.#rowOf(poll, identity, part!.values, texts)),
      { forTotals: mode === "detail" },
    );
    this.rows = rows;
    this.isWhole = !poll.wasRefused;
    this.listedMs = startedMs;
    this.#vpns = new Set(Array.from(rows.values(), ({ vhost }) => vhost));
    this.#activeCount = 0;
    this.#dueMs = startedMs + FULL_LISTING_EVERY_MS;
    this.#nodeKey = poll.session.nodeKey;
  }

  /**
   * Asks SEMP v2 for the queues or topic endpoints whose values may have changed, such as those with traffic. Returns
   * their attributes, or `undefined` if the broker refuses.
   */
  async #readActive(poll: Poll): Promise<Map<string, Attributes> | undefined> {
    const { select, filters } = this.view;
    const nameAttribute = this.kind === "queue" ? "queueName" : "topicEndpointName";
    const active = new Map<string, Attributes>();
    for (const vhost of this.#vpns) {
      for (const where of filters) {
        const query = { select: [nameAttribute, ...select].join(), where };
        const isAnswered = await poll.tryV2(vhost, v2Forms[this.kind].path, query, (attributes) =>
          active.set(keyOf([vhost, String(attributes[nameAttribute])]), attributes),
        );
        if (!isAnswered) return undefined;
      }
    }
    this.#activeCount = active.size;
    // A queue that has traffic but was not in the last full listing is new. The next full listing is scheduled sooner,
    // so that its counters appear quickly.
    for (const key of active.keys()) {
      if (!this.rows.has(key)) this.#dueMs = Math.min(this.#dueMs, this.listedMs + NEW_ENDPOINT_MS);
    }
    return active;
  }

  #rowOf(poll: Poll, { vhost, name, key }: Identity, values: Values, texts: EndpointRow["texts"]): EndpointRow {
    this.#isIncluded ??= nameFilter(poll.config.queues);
    // A queue and a topic endpoint may have the same name, so topic endpoints get one more label.
    const labels: Labels =
      this.kind === "queue" ? { vhost, queue: name } : { vhost, queue: name, queue_type: "topic_endpoint" };
    return {
      vhost,
      name,
      key,
      labels,
      wanted: poll.wants(vhost) && this.#isIncluded(name),
      values,
      texts,
      isFresh: true,
    };
  }
}
