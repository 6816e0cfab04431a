/**
 * Finds the channels that publish to a queue or an exchange.
 *
 * Under the default `rates_mode`, the management API does not record where a channel publishes. The node's Prometheus
 * metrics do, but they identify a channel only by its Erlang process id, which the API never shows. Both report the
 * process's reductions, Erlang's count of the work that a process has done, so channels are matched by that large
 * number. The API's value is up to five seconds older, so a busy channel may match only at a later attempt. A match is
 * kept until the channel closes.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "../../shared/json-api.js";
import type { Destination, Publication } from "../../amqp/management/client-api.js";
import { groupBy, type Channel, type Channels, type ClientLists } from "../../amqp/management/client-lists.js";
import { ON_DEMAND } from "../../amqp/management/client-watcher.js";
import type { ApiCache, ManagementSource } from "../../amqp/management/source.js";
import { versionOf } from "../../shared/committed.js";
import type { SourceContext } from "../../source.js";
import { readChannelSamples, type ChannelSample, type RequestFamilies } from "../channel-metrics.js";
import type { OwnNode } from "./own-node.js";

const FAMILIES = ["channel_process_metrics", "channel_exchange_metrics", "channel_queue_exchange_metrics"];
const NAMES = {
  reductions: "channel_process_reductions_total",
  toExchange: "channel_messages_published_total",
  toQueue: "queue_messages_published_total",
};
const RETRY = { times: 4, afterMs: 1100 };
/** A publish rate is computed from two scrapes only if they are at most this far apart. */
const MAX_RATE_WINDOW_MS = 120_000;

interface Reading {
  readonly readMs: number;
  /** The scraped samples of each channel, by the channel's Erlang process id. */
  readonly samples: ReadonlyMap<string, readonly ChannelSample[]>;
  readonly previous: Omit<Reading, "previous"> | undefined;
  /**
   * Resolves when the gateway has finished waiting for the management API's statistics to catch up with this scrape.
   */
  catchingUp?: Promise<void>;
}

export class Publications {
  readonly #cache: ApiCache<Reading>;
  /**
   * The management API's name for each channel that has been matched to its Prometheus series, by Erlang process id.
   */
  readonly #names = new Map<string, string>();

  constructor(
    source: ManagementSource,
    private readonly request: RequestFamilies,
    private readonly lists: ClientLists,
    private readonly own: OwnNode,
    private readonly context: Pick<SourceContext, "resource" | "clock">,
  ) {
    this.#cache = source.cache();
  }

  async to(call: Call, destination: Destination): Promise<Publication[]> {
    const reading = await this.#read(call);
    const ids = [...reading.samples].flatMap(([id, own]) => (own.some((one) => isTo(destination, one)) ? id : []));
    if (ids.length === 0) return [];
    this.#recognise(reading, await this.lists.channels(call, ON_DEMAND));
    if (ids.some((id) => !this.#names.has(id))) await (reading.catchingUp ??= this.#catchUp(call, reading));

    const { byName } = await this.lists.channels(call, ON_DEMAND);
    return ids.flatMap((id) => {
      const channel = byName.get(this.#names.get(id) ?? "");
      return channel ? publicationOf(channel, id, reading, destination) : [];
    });
  }

  #read(call: Call): Promise<Reading> {
    const { resource, clock } = this.context;
    const latest = this.#cache.latest;
    const previous = latest && { readMs: latest.readMs, samples: latest.samples };
    return this.#cache.get(call, ON_DEMAND, async ({ signal, account }) => {
      const readMs = clock.monotonic();
      const all = await readChannelSamples(await this.request(FAMILIES, signal), versionOf(resource), account);
      const samples = groupBy(all, ({ labels }) => labels.channel);
      for (const id of this.#names.keys()) if (!samples.has(id)) this.#names.delete(id);
      return { readMs, samples, previous };
    });
  }

  async #catchUp(call: Call, reading: Reading): Promise<void> {
    const publishers = [...reading.samples].flatMap(([id, own]) => (own.length > 1 ? id : []));
    for (let tries = 0; tries < RETRY.times && publishers.some((id) => !this.#names.has(id)); tries++) {
      await sleep(RETRY.afterMs, undefined, { signal: call.signal });
      this.#recognise(reading, await this.lists.channels(call, { maxAgeMs: RETRY.afterMs / 2 }));
    }
  }

  /**
   * Matches each Erlang process id in the metrics to the management API's channel with the same count of reductions,
   * unless several have that count.
   */
  #recognise(reading: Reading, { byName }: Channels): void {
    // A broker that has restarted uses the same process ids again, for channels with other names.
    for (const [id, name] of this.#names) if (!byName.has(name)) this.#names.delete(id);
    const known = new Set(this.#names.values());
    const channels = groupBy(byName.values(), ({ name, node, reductions, published }) =>
      published > 0 && this.own.isHere(node) && !known.has(name) ? reductions?.toString() : undefined,
    );
    for (const { samples } of reading.previous ? [reading, reading.previous] : [reading]) {
      // Every channel has one sample for its reductions, so a channel with more than one sample has published.
      const processes = groupBy(samples, ([id, own]) =>
        own.length > 1 && !this.#names.has(id) ? valueOf(own, NAMES.reductions).toString() : undefined,
      );
      for (const [reductions, [first, ...others]] of processes) {
        const matching = channels.get(reductions);
        if (matching?.length !== 1 || others.length > 0 || !reading.samples.has(first![0])) continue;
        this.#names.set(first![0], matching[0]!.name);
        channels.delete(reductions);
      }
    }
  }
}

function valueOf(samples: readonly ChannelSample[], name: string): number {
  return samples.reduce((sum, sample) => sum + (sample.name === name ? sample.value : 0), 0);
}

function isTo(destination: Destination, { name, labels }: ChannelSample): boolean {
  return "queue" in destination
    ? name === NAMES.toQueue && labels.queue === destination.queue && labels.queue_vhost === destination.vhost
    : name !== NAMES.toQueue && labels.exchange === destination.exchange && labels.vhost === destination.vhost;
}

function publicationOf(channel: Channel, id: string, reading: Reading, destination: Destination): Publication {
  const all = reading.samples.get(id)!;
  const own = all.filter((sample) => isTo(destination, sample));
  const name = "queue" in destination ? NAMES.toQueue : NAMES.toExchange;
  const elapsedMs = reading.readMs - (reading.previous?.readMs ?? -Infinity);
  const earlier = (reading.previous?.samples.get(id) ?? []).filter((sample) => isTo(destination, sample));
  const rateOf = ({ labels, value }: ChannelSample): number | undefined => {
    // If all the channel's messages went through this exchange to this destination, the channel's overall publish rate
    // applies.
    if (value === valueOf(all, NAMES.toExchange)) return channel.publishRate;
    const before = valueOf(
      earlier.filter((sample) => sample.labels.exchange === labels.exchange),
      name,
    );
    return elapsedMs > 0 && elapsedMs <= MAX_RATE_WINDOW_MS
      ? (Math.max(0, value - before) * 1000) / elapsedMs
      : undefined;
  };
  const exchanges = new Map(
    own.flatMap((one) => (one.name === name ? [[one.labels.exchange ?? "", rateOf(one)] as const] : [])),
  );
  const rates = [...exchanges.values()];
  return {
    channel,
    published: valueOf(own, name),
    rate: rates.includes(undefined) ? undefined : rates.reduce<number>((sum, rate) => sum + rate!, 0),
    unroutable: own.reduce((sum, sample) => sum + (sample.name.includes("_unroutable_") ? sample.value : 0), 0),
    exchanges,
  };
}
