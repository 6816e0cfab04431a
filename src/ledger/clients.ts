/**
 * Tracks a broker's clients over time, to find consumers that hold unacked messages and clients that leak connections,
 * channels or the like.
 */
import { CLIENT_LABELS, clients, holders } from "../catalog/ledger-inputs.js";
import type { Culprit } from "../model/culprit.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Resource } from "../store/resource.js";

const NO_ENTRIES = new Map<string, never>();

/**
 * A list of clients from the broker. The same list is reported in every collection until it is fetched again, so
 * entries are updated only when its fetch time changes.
 */
abstract class Listed<Entry> {
  /** One entry for each client, keyed by the JSON of its series' labels. */
  entries: ReadonlyMap<string, Entry> = NO_ENTRIES;
  /** When the list of clients was first and last fetched, in seconds. NaN while there is no list. */
  firstTime = NaN;
  time = NaN;

  constructor(
    private readonly metric: Metric,
    private readonly listedTime: Metric,
  ) {}

  update(resource: Resource): void {
    const time = (resource.value(this.listedTime) ?? NaN) / 1000;
    if (time === this.time || Number.isNaN((this.time = time))) return;
    if (Number.isNaN(this.firstTime)) this.firstTime = time;
    const entries = new Map<string, Entry>();
    for (const { labels, value } of resource.samples(this.metric)) {
      const key = JSON.stringify(labels);
      if (value > 0) entries.set(key, this.follow(this.entries.get(key), labels, value, resource));
    }
    this.entries = entries;
  }

  protected abstract follow(known: Entry | undefined, labels: Labels, value: number, resource: Resource): Entry;
}

function clientOf({ name, id = "", user, address }: Labels): Culprit {
  return { name: name || address || id, ...(user && { user }), ...(address && { address }), connection: id };
}

export interface Holder {
  /** The labels of the queue whose unacked messages this consumer holds. */
  readonly queue: Labels;
  readonly culprit: Culprit;
  /**
   * When the consumer was last seen to acknowledge a message, or else when it was first seen to hold messages. NaN if
   * the broker does not count its acknowledgements.
   */
  readonly since: number;
  readonly settled: number | undefined;
}

export class Holders extends Listed<Holder> {
  constructor() {
    super(holders.unacked, holders.listedTime);
  }

  protected follow(known: Holder | undefined, labels: Labels, unacked: number, resource: Resource): Holder {
    const settled = resource.value(holders.settled, labels);
    const isClientLabel = (name: string): boolean => CLIENT_LABELS.some((each) => each === name);
    return {
      queue: known?.queue ?? Object.fromEntries(Object.entries(labels).filter(([name]) => !isClientLabel(name))),
      culprit: { ...clientOf(labels), unacked },
      since: settled === undefined ? NaN : known?.settled === settled ? known.since : this.time,
      settled,
    };
  }
}

export interface Opener {
  /**
   * The labels of a leak alert: `kind` (what the client opens, such as channels), and `user` and `vhost` where they are
   * known.
   */
  readonly subject: Labels;
  readonly culprit: Culprit;
  readonly count: number;
  /** Earlier values of `count`, the oldest first. Older values are kept at wider intervals. */
  readonly history: readonly { readonly time: number; readonly count: number }[];
}

/**
 * The time windows, in seconds, in which a client's open connections or channels are tested for steady growth. They
 * double in length, so that both fast and slow leaks are found.
 */
const LEAK_WINDOWS = Array.from({ length: 11 }, (_, doublings) => 30 * 2 ** doublings);

export class Openers extends Listed<Opener> {
  constructor() {
    super(clients.open, clients.listedTime);
  }

  protected follow(known: Opener | undefined, labels: Labels, count: number): Opener {
    const { kind = "", user, vhost } = labels;
    const history: Opener["history"][number][] = [];
    for (const point of known?.history ?? []) {
      const age = this.time - point.time;
      const isNeeded = history.length === 0 || point.time - history.at(-1)!.time >= age / 12;
      if (isNeeded && age <= 1.5 * LEAK_WINDOWS.at(-1)!) history.push(point);
    }
    history.push({ time: this.time, count });
    return {
      subject: { kind, ...(user && { user }), ...(vhost && { vhost }) },
      culprit: { ...clientOf(labels), [kind]: count },
      count,
      history,
    };
  }
}

/**
 * How many connections, channels or the like the client had open `seconds` ago. NaN if the client had not been seen by
 * then.
 */
function countBefore({ history }: Opener, seconds: number): number {
  return history.findLast(({ time }) => time <= history.at(-1)!.time - seconds)?.count ?? NaN;
}

/** Whether the client has no more connections, channels or the like open than it had five minutes ago. */
export function hasStopped(opener: Opener): boolean {
  return opener.count <= countBefore(opener, 300);
}

/**
 * The largest increase in a client's open connections, channels or the like, over any time window in which the number
 * rose in each third. This ignores a connection pool that has filled up (no rise in the last third) or was just resized
 * (no rise in the first).
 */
export function steadyGain(opener: Opener): number {
  const { count } = opener;
  let highest = 0;
  for (const window of LEAK_WINDOWS) {
    const [start, first, second] = [3, 2, 1].map((thirds) => countBefore(opener, (window * thirds) / 3));
    const gain = count - start!;
    if (Math.min(first! - start!, second! - first!, count - second!) >= gain / 10) highest = Math.max(highest, gain);
  }
  return highest;
}
