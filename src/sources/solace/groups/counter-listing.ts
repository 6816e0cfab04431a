/**
 * Lists the counters of every queue or topic endpoint in every collection. No SEMP v2 filter can select the queues whose
 * counters have changed: a refused publish shows in no rate or depth, and `where` has no "or". So a large broker is
 * asked for all its queues, but only for the counters in use, which take a third of the bytes of SEMP v1's listing.
 */
import { V2_PAGE_LIMIT, v2Path } from "../semp/session.js";
import { keyOf, type Poll } from "../semp/poll.js";
import { ENDPOINT_COUNTERS, rejectsToSender, v2Forms, type Attributes } from "../semp/v2-forms.js";
import { EndpointListing } from "./endpoint-listing.js";
import type { EndpointRow } from "./endpoint-rows.js";
import { fillCounters, statsView, TEXT } from "./endpoint-views.js";

const REJECTS_ATTRIBUTE = "rejectMsgToSenderOnDiscardBehavior";
const ATTRIBUTES = [...Object.values(ENDPOINT_COUNTERS), REJECTS_ATTRIBUTE];
/** SEMP v2 pages each VPN by itself. It is used while that takes at most this many times the requests of SEMP v1. */
const MAX_REQUEST_RATIO = 1.5;

export class CounterListing extends EndpointListing {
  readonly #select = [this.nameAttribute, ...ATTRIBUTES].join();
  /** The keys of the queues or topic endpoints that had a depth, but were not in the latest SEMP v2 listing. */
  #missing = new Set<string>();
  #isFromV2 = false;

  constructor(private readonly depths: EndpointListing) {
    super(depths.kind, statsView, depths.rows);
  }

  /**
   * Whether a queue does not tell a sender that it refused a message. SEMP v2 gives that setting with the counters,
   * because on a large broker the settings in the listing of depths can be minutes old.
   */
  dropsSilently({ endpoint, texts }: EndpointRow): boolean {
    return (this.#isFromV2 ? texts[0] : this.depths.rows.get(endpoint.key)?.texts[TEXT.rejectsToSender]) === "No";
  }

  protected override listInFull(poll: Poll): Promise<void> {
    this.#isFromV2 = false;
    return super.listInFull(poll);
  }

  protected override async tryUpdate(poll: Poll): Promise<boolean> {
    if (poll.skipsV2(this.#select) || !this.#isAffordable(poll, this.vpns().size)) return false;
    const vpns = await currentVpns(poll);
    if (!vpns || !this.#isAffordable(poll, vpns.length)) return false;
    let lacksAttribute = false;
    const isListed = await this.relist(poll, async (rowOf) => {
      for (const vhost of vpns) {
        const take = (attributes: Attributes): void => {
          const name = attributes[this.nameAttribute];
          if (typeof name !== "string") return void (lacksAttribute = true);
          const row = rowOf({ vhost, name, key: keyOf([vhost, name]) });
          if (!row) return;
          if (!fillCounters(row, attributes) || attributes[REJECTS_ATTRIBUTE] === undefined) lacksAttribute = true;
          row.setTexts([rejectsToSender(attributes)]);
        };
        const path = v2Path("msgVpns", vhost) + v2Forms[this.kind].path;
        if (!(await poll.tryV2(path, { select: this.#select }, take))) return false;
      }
      return true;
    });
    if (!isListed) return false;
    if (!lacksAttribute && !this.#lacksQueueAgain()) return (this.#isFromV2 = true);
    poll.avoidV2(this.#select);
    return false;
  }

  #isAffordable({ config: { page_size } }: Poll, vpnCount: number): boolean {
    const { size } = this.rows;
    return 1 + vpnCount + size / Math.min(page_size, V2_PAGE_LIMIT) <= (MAX_REQUEST_RATIO * size) / page_size;
  }

  /**
   * Whether SEMP v2 has twice in a row left out a queue or topic endpoint that SEMP v1 lists with a depth. One that is
   * left out once has usually been deleted since the depths were read.
   */
  #lacksQueueAgain(): boolean {
    const before = this.#missing;
    this.#missing = new Set();
    for (const { endpoint } of this.depths.rows.values())
      if (endpoint.wanted && !this.rows.has(endpoint.key)) this.#missing.add(endpoint.key);
    return [...this.#missing].some((key) => before.has(key));
  }
}

/**
 * The VPNs whose queues are wanted, or `undefined` if SEMP v2 refuses to name them. They are asked for each time, so
 * that the first queue of a new VPN has its counters at once.
 */
async function currentVpns(poll: Poll): Promise<readonly string[] | undefined> {
  const { names } = poll.vpns();
  if (names[0] !== "*") return names;
  const [select, found] = ["msgVpnName", [] as string[]];
  const take = ({ msgVpnName }: Attributes): number => found.push(String(msgVpnName));
  return !poll.skipsV2(select) && (await poll.tryV2(v2Path("msgVpns"), { select }, take)) ? found : undefined;
}
