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

/** One queue or topic endpoint in one view. */
export interface EndpointRow extends Identity {
  readonly labels: Labels;
  /** Whether `vhosts` and `queues` let the endpoint have series. */
  readonly wanted: boolean;
  values: Values;
  texts: ParsedPage["texts"];
  /** Whether `values` were read from the broker in this collection. */
  isFresh: boolean;
}

export type Rows = Map<string, EndpointRow>;

/** One of SEMP v1's views of an endpoint, and how to bring its rows up to date between two full listings. */
export interface View {
  readonly mode: EndpointView;
  readonly fields: FieldSelection;
  /** The SEMP v2 attributes to request for the active endpoints. */
  readonly select: readonly string[];
  /** SEMP v2 `where` filters that together match each active endpoint once. */
  readonly filters: readonly string[];
  /** Returns the rows as they are now. `active` has the attributes of the endpoints that matched, by row key. */
  update(
    rows: Rows,
    active: ReadonlyMap<string, Attributes>,
    listing: EndpointListing,
    poll: Poll,
  ): Promise<Rows> | Rows;
}

/** Up to this many endpoints, every collection is a full listing. */
const SMALL_LISTING = 500;
const FULL_LISTING_EVERY_MS = 300_000;
/** The longest that a new endpoint waits for the fields that only a full listing has. */
const NEW_ENDPOINT_MS = 60_000;

export class EndpointListing {
  /** The rows of the latest collection. */
  rows: Rows = new Map();
  /** When the latest full listing began, on the monotonic clock. */
  listedMs = -Infinity;
  /** Whether the latest full listing covered every VPN of the node. */
  isWhole = false;
  /** The VPNs that had endpoints in the latest full listing. */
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

  /** Makes the row for an endpoint that appeared since the last full listing, and brings the next one forward. */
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

  /** The attributes of the active endpoints by row key, or `undefined` if SEMP v2 does not give them. */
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
    // An active endpoint without a row is new, and its counters should not wait for the usual full listing.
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
