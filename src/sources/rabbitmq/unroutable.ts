/**
 * Divides a node's unroutable messages by using the counts of single channels, for two purposes.
 *
 * Before 4.0, only the channels tell which exchange a message was published to.
 *
 * Before 3.12, MQTT publishes through AMQP channels, so the total of dropped messages includes every message to a topic
 * without subscribers, which is no fault. Only the channels tell the two apart.
 *
 * A channel's counts vanish when it closes, so a part of the total may be shown by no channel.
 */
import * as z from "zod";
import { broker } from "../../catalog/broker.js";
import { markIncomplete } from "../../catalog/checks.js";
import { watching } from "../../catalog/ledger-inputs.js";
import { toProblem, type Problem } from "../../model/errors.js";
import type { Labels, Metric } from "../../model/metric.js";
import { SavedTotals, type Total } from "../../process/totals.js";
import type { Collection } from "../../store/collection.js";
import { isRelease } from "../amqp/mapping.js";
import type { Account, RequestBudget } from "../shared/request-budget.js";
import type { SourceContext } from "../source.js";

/**
 * For how long the breakdown of unroutable messages is marked as incomplete after some messages could not be attributed
 * to a channel. The alert checks look back this far.
 */
const GAP_MS = 300_000;
const MAX_TOTALS = 1000;

/**
 * The keys of the saved counters. `settled` is how much of the node's total of dropped messages has been assigned to
 * `dropped` or `unsubscribed`. A counter of an exchange has its labels as JSON for a key.
 */
const KEYS = { dropped: "dropped", unsubscribed: "unsubscribed", settled: "settled" };
const firstVersion = z
  .object({ serviceMs: z.number().optional(), settled: z.number(), dropped: z.number(), unsubscribed: z.number() })
  .transform(({ serviceMs, ...values }) => ({
    totals: Object.entries(values).map(([key, value]) => ({ key, value, startMs: serviceMs })),
  }));

/** One channel's unroutable messages on one exchange. */
export interface ChannelCount {
  readonly count: number;
  readonly outcome: "dropped" | "returned";
  readonly isMqtt: boolean;
  /** The labels `vhost` and `exchange`, if they are known. */
  readonly exchange?: Labels;
}

/** A node's totals of unroutable messages, over all channels. */
export interface NodeCounts {
  readonly serviceMs: number | undefined;
  readonly dropped: number;
  readonly returned: number;
  /** Whether `dropped` may include MQTT's messages. */
  readonly mixesMqtt: boolean;
  /** Counts that rise whenever a client of that protocol connects or opens a channel, if the node has them. */
  readonly opened?: { readonly mqtt: number; readonly amqp: number };
}

export function mixesDrops(version: string | undefined): boolean {
  return isRelease(version, { before: "3.12" });
}

export class UnroutableByChannel {
  readonly #totals: SavedTotals;
  readonly #account: Account;
  #node: NodeCounts | undefined;
  /** The unroutable counts of each channel when they were last fetched, and the node's totals at that time. */
  #last: { channels: ReadonlyMap<string, ChannelCount>; node: NodeCounts } | undefined;
  /**
   * How many more unroutable messages the channels have counted than the node's totals, which are fetched a moment
   * earlier.
   */
  #ahead = { dropped: 0, returned: 0 };
  #exchangeGapUntil = -Infinity;
  #protocolGapUntil = -Infinity;
  #failure: Problem | undefined;

  constructor(
    private readonly context: Pick<SourceContext, "state" | "clock">,
    budget: RequestBudget,
  ) {
    this.#totals = new SavedTotals(context.state, "mqtt-drops", firstVersion);
    this.#account = budget.open(2);
  }

  /**
   * Records the node's totals of unroutable messages. If they include MQTT messages, the `dropped` series in `out` is
   * split into `dropped` for AMQP and `unsubscribed` for MQTT.
   */
  split(out: Collection, metric: Metric, node: NodeCounts): void {
    const before = this.#node?.serviceMs === node.serviceMs ? this.#node : undefined;
    if (!before) this.#last = undefined;
    this.#node = node;
    if (node.mixesMqtt && !this.#find(KEYS.settled)) this.#startSplitting(node, before);
    const [dropped, unsubscribed] = [this.#find(KEYS.dropped), this.#find(KEYS.unsubscribed)];
    if (!dropped || !unsubscribed) return;
    out.rewrite(metric, (total, { outcome }) => (outcome === "dropped" ? dropped.value : total));
    out.add(metric, unsubscribed.value, { outcome: "unsubscribed" });
  }

  /**
   * Whether the node's total of dropped messages includes MQTT messages, so that the per-channel counts are needed to
   * separate them from AMQP's.
   */
  get isSplitting(): boolean {
    return this.#find(KEYS.settled) !== undefined;
  }

  /**
   * Fetches the per-channel counts if the node's totals of unroutable messages have changed and the broker can afford
   * the request. A failure causes only a warning.
   */
  async update(out: Collection, read: (account: Account) => Promise<ReadonlyMap<string, ChannelCount>>): Promise<void> {
    const node = this.#node;
    if (!node) return;
    const hasMoved = node.dropped !== this.#last?.node.dropped || node.returned !== this.#last.node.returned;
    if (node.dropped + node.returned === 0) this.#last = { channels: new Map(), node };
    else if (hasMoved && this.#account.debtMs === 0) {
      try {
        const channels = await read(this.#account);
        if (node.serviceMs === this.#node?.serviceMs) this.#divide(channels, node);
        this.#failure = undefined;
      } catch (error) {
        const problem = toProblem(error);
        this.#failure = { ...problem, message: `unroutable messages cannot be read by channel: ${problem.message}` };
      }
    }
    if (this.#failure) out.warn(this.#failure);
    if (this.context.clock.monotonic() < this.#protocolGapUntil) {
      markIncomplete(out, broker.unroutable, "RabbitMQ 3.12 or later, to tell MQTT's messages from those of AMQP");
    }
  }

  reportExchanges(report: (metric: Metric, value: number, labels?: Labels) => void): void {
    for (const [key, { value, startMs }] of this.#totals.entries()) {
      if (startMs !== this.#node?.serviceMs) this.#totals.delete(key);
      else if (key.startsWith("{")) report(broker.exchangeUnroutable, value, JSON.parse(key) as Labels);
    }
    const hasGap = this.#failure || this.context.clock.monotonic() < this.#exchangeGapUntil;
    if (this.#last && !hasGap) report(watching.exchanges, 1);
  }

  #find(key: string): Total | undefined {
    return this.#totals.find(key, this.#node?.serviceMs);
  }

  /**
   * Starts the separate counters for AMQP and MQTT. `dropped` continues from the value that was last exported, because
   * any other start would show as a jump.
   */
  #startSplitting({ serviceMs, dropped }: NodeCounts, before: NodeCounts | undefined): void {
    const settled = this.#last?.node.dropped ?? before?.dropped ?? dropped;
    this.#totals.create(KEYS.dropped, serviceMs, before?.dropped ?? 0);
    this.#totals.create(KEYS.unsubscribed, serviceMs, before ? 0 : dropped);
    this.#totals.create(KEYS.settled, serviceMs, 0).raiseTo(Math.max(settled, before?.dropped ?? 0));
    this.#totals.save();
  }

  #divide(channels: ReadonlyMap<string, ChannelCount>, node: NodeCounts): void {
    const last = this.#last;
    const settled = this.#find(KEYS.settled);
    const unshown = {
      dropped: Math.max(0, node.dropped - (settled?.value ?? (last?.node ?? node).dropped)) - this.#ahead.dropped,
      returned: Math.max(0, node.returned - (last?.node ?? node).returned) - this.#ahead.returned,
    };
    for (const [key, { count, outcome, isMqtt, exchange }] of last ? channels : []) {
      const gain = Math.max(0, count - (last!.channels.get(key)?.count ?? 0));
      const isUnsubscribed = settled && isMqtt && outcome === "dropped";
      unshown[outcome] -= gain;
      if (settled && outcome === "dropped") this.#find(isUnsubscribed ? KEYS.unsubscribed : KEYS.dropped)?.add(gain);
      if (gain > 0 && exchange && !isUnsubscribed) this.#addToExchange({ ...exchange, outcome }, gain);
    }
    this.#ahead = { dropped: Math.max(0, -unshown.dropped), returned: Math.max(0, -unshown.returned) };

    const untilMs = this.context.clock.monotonic() + GAP_MS;
    const protocol = settled ? protocolOfClosedChannels(last, channels, node) : "amqp";
    if (unshown.returned > 0 || (unshown.dropped > 0 && protocol === "amqp")) this.#exchangeGapUntil = untilMs;
    if (settled && unshown.dropped > 0) {
      this.#find(protocol === "amqp" ? KEYS.dropped : KEYS.unsubscribed)?.add(unshown.dropped);
      if (last && protocol === undefined) this.#protocolGapUntil = untilMs;
    }
    settled?.raiseTo(node.dropped);
    this.#last = { channels, node };
    this.#totals.save();
  }

  #addToExchange(labels: Labels, gain: number): void {
    const key = JSON.stringify(labels);
    const total =
      this.#find(key) ?? (this.#totals.size < MAX_TOTALS && this.#totals.create(key, this.#node?.serviceMs, 0));
    if (total) total.add(gain);
    else this.#exchangeGapUntil = this.context.clock.monotonic() + GAP_MS;
  }
}

/**
 * Works out which protocol's clients published the dropped messages that no open channel has counted. Their channels
 * have closed since the last fetch, so they were either in that fetch or opened after it. Returns `undefined` if both
 * protocols had such channels, or neither.
 */
function protocolOfClosedChannels(
  last: { channels: ReadonlyMap<string, ChannelCount>; node: NodeCounts } | undefined,
  channels: ReadonlyMap<string, ChannelCount>,
  { opened }: NodeCounts,
): "mqtt" | "amqp" | undefined {
  const before = last?.node.opened;
  if (!last || !before || !opened) return undefined;
  const closed = [...last.channels].flatMap(([key, count]) => (channels.has(key) ? [] : count));
  const mqtt = opened.mqtt > before.mqtt || closed.some(({ isMqtt }) => isMqtt);
  const amqp = opened.amqp > before.amqp || closed.some(({ isMqtt }) => !isMqtt);
  return mqtt === amqp ? undefined : mqtt ? "mqtt" : "amqp";
}
