/**
 * Before 3.12, MQTT publishes through AMQP channels, so the broker's total of dropped messages includes every topic
 * that has no subscriber. Only the counts of single channels tell the two apart, and those go when a channel closes.
 * So a drop is AMQP's if one of AMQP's channels shows it, and otherwise MQTT's.
 */
import * as z from "zod";
import { toProblem, type Problem } from "../../model/errors.js";
import type { Metric } from "../../model/metric.js";
import type { Collection } from "../../store/collection.js";
import { isRelease } from "../amqp/mapping.js";
import type { SourceContext } from "../source.js";

const DOCUMENT = "mqtt-drops";
/** A look lists every channel, so the broker then rests this many times as long as it took. */
const REST_FACTOR = 100;

const saved = z.object({
  serviceMs: z.number().optional(),
  /** The broker's own total, as far as it has been shared out. */
  settled: z.number(),
  dropped: z.number(),
  unsubscribed: z.number(),
});

/** How many messages each channel that is not MQTT's has dropped. */
export type ChannelDrops = ReadonlyMap<string, number>;

export function mixesDrops(version: string | undefined): boolean {
  return isRelease(version, { before: "3.12" });
}

export class MqttDrops {
  #shares: z.output<typeof saved> | undefined;
  #latest: { total: number; serviceMs: number | undefined } | undefined;
  #channels: ChannelDrops | undefined;
  /** What channels have shown ahead of the total. */
  #ahead = 0;
  #dueMs = -Infinity;
  #failure: Problem | undefined;

  constructor(private readonly context: Pick<SourceContext, "state" | "clock">) {
    const shares = context.state.load(DOCUMENT, saved);
    this.#shares = context.state.lost ? undefined : shares;
  }

  /** Replaces the `dropped` that `out` has for `metric` by its two shares, once the broker has had MQTT clients. */
  split(out: Collection, metric: Metric, hasMqtt: boolean, serviceMs: number | undefined): void {
    if (this.#shares?.serviceMs !== serviceMs) this.#shares = this.#channels = undefined;
    out.rewrite(metric, (total, { outcome }) => {
      if (outcome !== "dropped") return total;
      if (hasMqtt) this.#shares ??= this.#firstShares(total, serviceMs);
      this.#latest = { total, serviceMs };
      return this.#shares?.dropped ?? total;
    });
    out.add(metric, this.#shares?.unsubscribed, { outcome: "unsubscribed" });
  }

  /** Shares out what the total has gained. If the channels cannot be read, that waits, and `out` is warned. */
  async settle(out: Collection, readChannels: () => Promise<ChannelDrops>): Promise<void> {
    const { clock, state } = this.context;
    const [shares, total, startedMs] = [this.#shares, this.#latest?.total, clock.monotonic()];
    if (!shares || total === undefined) return;
    if (startedMs >= this.#dueMs && (total !== shares.settled || !this.#channels)) {
      try {
        const gain = Math.max(0, total - shares.settled);
        const dropped = this.#shownOf(gain, await readChannels());
        shares.settled = total;
        shares.dropped += dropped;
        shares.unsubscribed += gain - dropped;
        state.save(DOCUMENT, shares);
        this.#failure = undefined;
      } catch (error) {
        const problem = toProblem(error);
        this.#failure = { ...problem, message: `dropped messages cannot be told from MQTT's: ${problem.message}` };
      }
      this.#dueMs = startedMs + (clock.monotonic() - startedMs) * REST_FACTOR;
    }
    if (this.#failure) out.warn(this.#failure);
  }

  /** Each goes on from what may have been exported, or starts from zero, since any other step is a spike. */
  #firstShares(total: number, serviceMs: number | undefined): z.output<typeof saved> {
    const latest = this.#latest;
    if (latest && latest.serviceMs === serviceMs)
      return { serviceMs, settled: latest.total, dropped: latest.total, unsubscribed: 0 };
    return { serviceMs, settled: total, dropped: 0, unsubscribed: this.context.state.lost ? 0 : total };
  }

  #shownOf(gain: number, channels: ChannelDrops): number {
    const before = this.#channels ?? channels;
    this.#channels = channels;
    let shown = this.#ahead;
    for (const [channel, count] of channels) shown += Math.max(0, count - (before.get(channel) ?? 0));
    this.#ahead = Math.max(0, shown - gain);
    return shown - this.#ahead;
  }
}
