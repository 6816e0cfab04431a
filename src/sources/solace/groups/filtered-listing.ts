/**
 * Lists the gauges of a large broker's queues in full only every few minutes. In between, SEMP v2 is asked for the
 * queues whose gauges are not 0.
 */
import { keyOf, type Poll } from "../semp/poll.js";
import type { EndpointKind } from "../semp/requests.js";
import { v2Path } from "../semp/session.js";
import { v2Forms, type Attributes } from "../semp/v2-forms.js";
import { EndpointListing, type Update, type View } from "./endpoint-listing.js";
import type { EndpointRow, Rows } from "./endpoint-rows.js";

/** A form of `show queue`, and how to update its values between two full listings. */
export interface FilteredView extends View {
  /** The SEMP v2 attributes to request for the queues and topic endpoints that match `filters`. */
  readonly select: readonly string[];
  /** SEMP v2 `where` filters that select the active queues or topic endpoints. No queue may match two filters. */
  readonly filters: readonly string[];
  /** Whether a row's values show that its queue matches `filters`. */
  isActive(row: EndpointRow): boolean;
  /** If set, this shorter SEMP v1 listing updates every row before SEMP v2 is asked for the active ones. */
  readonly summary?: View & { readonly update: Update };
  /** Updates a row from its SEMP v2 attributes, which are `undefined` if it matched no filter. */
  update(row: EndpointRow, attributes: Attributes | undefined): void;
}

const FULL_LISTING_EVERY_MS = 300_000;
/** The longest that a new queue or topic endpoint waits for the fields that only the full listing has. */
const NEW_ENDPOINT_MS = 60_000;

export class FilteredListing extends EndpointListing {
  /** Whether a queue or topic endpoint has appeared since the latest full listing. */
  #hasNewEndpoint = false;
  readonly #select: string;

  constructor(
    kind: EndpointKind,
    private readonly view: FilteredView,
    known?: Rows,
  ) {
    super(kind, view, known);
    this.#select = [this.nameAttribute, ...view.select].join();
  }

  /** Schedules the next full listing sooner, because a queue or topic endpoint has appeared since the last. */
  protected listSooner(): void {
    this.#hasNewEndpoint = true;
  }

  protected override async listInFull(poll: Poll): Promise<void> {
    await super.listInFull(poll);
    this.#hasNewEndpoint = false;
  }

  protected override async tryUpdate(poll: Poll): Promise<boolean> {
    const { view } = this;
    const ageMs = poll.session.clock.monotonic() - this.listedMs;
    if (ageMs >= (this.#hasNewEndpoint ? NEW_ENDPOINT_MS : FULL_LISTING_EVERY_MS)) return false;
    if (poll.skipsV2(this.#select) || !this.#savesRequests(poll)) return false;
    if (view.summary) await this.#listSummary(poll, view.summary);
    const active = new Set<EndpointRow>();
    for (const vhost of this.vpns()) {
      const take = (attributes: Attributes): void => {
        const row = this.rows.get(keyOf([vhost, String(attributes[this.nameAttribute])]));
        if (!row) return this.listSooner();
        active.add(row);
        view.update(row, attributes);
      };
      const path = v2Path("msgVpns", vhost) + v2Forms[this.kind].path;
      for (const where of view.filters) {
        if (!(await poll.tryV2(path, { select: this.#select, where }, take))) return false;
      }
    }
    await poll.forEach(this.rows.values(), (row) => {
      if (!active.has(row)) view.update(row, undefined);
    });
    return true;
  }

  /** SEMP v2 takes a request for each VPN and filter, which must come to far fewer than the pages of a full listing. */
  #savesRequests({ config }: Poll): boolean {
    let activeCount = 0;
    for (const row of this.rows.values()) if (this.view.isActive(row)) activeCount++;
    const requests = this.vpns().size * this.view.filters.length + activeCount / config.page_size;
    return requests < this.rows.size / config.page_size / 2;
  }

  #listSummary(poll: Poll, summary: NonNullable<FilteredView["summary"]>): Promise<void> {
    return this.listView(poll, summary, (row, values, texts) => {
      if (!this.rows.has(row.endpoint.key)) {
        row.setValues(values);
        this.listSooner();
      }
      summary.update(row, values, texts);
    });
  }
}
