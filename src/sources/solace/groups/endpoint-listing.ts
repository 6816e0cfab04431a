/**
 * Lists the queues or the topic endpoints of a broker through SEMP v1, and keeps a row of values for each.
 *
 * SEMP v1 always sends every field of every queue, which is 8 KB a queue over its three views. Each subclass has a way
 * to ask a large broker for less.
 */
import type { Labels } from "../../../model/metric.js";
import { nameFilter } from "../../../model/patterns.js";
import { tooManySeries } from "../../../store/collection.js";
import { tables } from "../mapping/tables.js";
import type { Values } from "../mapping/values.js";
import type { FieldSelection, Texts } from "../semp/parsed-page.js";
import type { Identity, Poll } from "../semp/poll.js";
import { endpoints, type EndpointKind, type EndpointView } from "../semp/requests.js";
import { RowStore, type Endpoint, type EndpointRow, type Rows } from "./endpoint-rows.js";

/** One form of SEMP v1's `show queue`, and the fields to read from it. */
export interface View {
  readonly mode: EndpointView;
  readonly fields: FieldSelection;
}

/** Updates a row from the fields that a SEMP v1 listing has of its queue or topic endpoint. */
export type Update = (row: EndpointRow, values: Values, texts: Texts) => void;

/** Up to this many queues or topic endpoints, every collection lists all of them with all their fields. */
const SMALL_LISTING = 500;

const replaceFields: Update = (row, values, texts) => {
  row.setValues(values);
  row.setTexts(texts);
};

export abstract class EndpointListing {
  /** The values of each queue or topic endpoint in the latest collection. */
  readonly rows: Rows = new Map();
  /** When the latest full listing began, on the monotonic clock. */
  listedMs = -Infinity;
  /** The SEMP v2 attribute that has the name of a queue or topic endpoint. */
  protected readonly nameAttribute: string;
  /** The session's `nodeKey` at the latest full listing, unless that listing failed or was refused in part. */
  #listedNode: string | undefined;
  readonly #store: RowStore;
  #isIncluded: ((name: string) => boolean) | undefined;

  /** @param known The rows of another listing, whose `Endpoint` objects this one shares. */
  constructor(
    readonly kind: EndpointKind,
    private readonly full: View,
    private readonly known?: Rows,
  ) {
    this.#store = new RowStore(tables[full.fields.table]);
    this.nameAttribute = kind === "queue" ? "queueName" : "topicEndpointName";
  }

  /** Brings `rows` up to date. */
  async read(poll: Poll): Promise<void> {
    const { session, node } = poll;
    const mayAskForLess = this.rows.size > SMALL_LISTING && !node.v1Refusal && this.#listedNode === session.nodeKey;
    if (!(mayAskForLess && (await this.tryUpdate(poll)))) await this.listInFull(poll);
    if (poll.wasRefused) this.#listedNode = undefined;
  }

  /** Brings the rows of a large broker up to date without a full listing. Returns false if one is needed. */
  protected abstract tryUpdate(poll: Poll): Promise<boolean>;

  protected async listInFull(poll: Poll): Promise<void> {
    const { clock, nodeKey } = poll.session;
    const startedMs = clock.monotonic();
    // A listing that fails midway has already changed some rows, so it must be repeated.
    this.#listedNode = undefined;
    await this.listView(poll, this.full, replaceFields);
    this.listedMs = startedMs;
    this.#listedNode = nodeKey;
  }

  /** Lists every queue or topic endpoint through SEMP v1, and calls `update` with the row and the fields of each. */
  protected async listView(poll: Poll, { mode, fields }: View, update: Update): Promise<void> {
    await this.relist(poll, async (rowOf) => {
      await poll.values(
        endpoints(this.kind, mode),
        fields,
        (identity, parts, texts) => {
          const row = rowOf(identity);
          if (row) update(row, parts[0]!.values, texts);
        },
        { forTotals: this.full.mode === "detail", mayRepeat: true },
      );
      return true;
    });
  }

  /**
   * Makes `rows` hold exactly the queues or topic endpoints that `list` passes to `rowOf`. If `list` fails or returns
   * false, no row is added or removed. `rowOf` gives `undefined` for a queue that the broker repeats on the next page.
   */
  protected async relist(
    poll: Poll,
    list: (rowOf: (identity: Identity) => EndpointRow | undefined) => Promise<boolean>,
  ): Promise<boolean> {
    const { rows } = this;
    const added: Rows = new Map();
    let listedCount = 0;
    for (const row of rows.values()) row.isListed = false;
    let isComplete = false;
    try {
      isComplete = await list((identity) => {
        let row = rows.get(identity.key) ?? added.get(identity.key);
        if (row?.isListed) return undefined;
        if (listedCount++ > poll.out.maxSeries) throw tooManySeries();
        if (!row) {
          row = this.#store.add(this.known?.get(identity.key)?.endpoint ?? this.#newEndpoint(poll, identity));
          added.set(row.endpoint.key, row);
        }
        row.isListed = true;
        return row;
      });
    } finally {
      if (!isComplete) for (const row of added.values()) this.#store.remove(row);
    }
    if (!isComplete) return false;
    for (const row of rows.values()) if (!row.isListed) this.remove(row);
    for (const [key, row] of added) rows.set(key, row);
    return true;
  }

  protected remove(row: EndpointRow): void {
    this.rows.delete(row.endpoint.key);
    this.#store.remove(row);
  }

  /** The VPNs that have a row. */
  protected vpns(): Set<string> {
    const vpns = new Set<string>();
    for (const { endpoint } of this.rows.values()) vpns.add(endpoint.vhost);
    return vpns;
  }

  #newEndpoint(poll: Poll, { vhost, name, key }: Identity): Endpoint {
    this.#isIncluded ??= nameFilter(poll.config.queues);
    // A queue and a topic endpoint may have the same name, so topic endpoints get one more label.
    const labels: Labels =
      this.kind === "queue" ? { vhost, queue: name } : { vhost, queue: name, queue_type: "topic_endpoint" };
    return { vhost, name, key, labels, wanted: poll.wants(vhost) && this.#isIncluded(name) };
  }
}
