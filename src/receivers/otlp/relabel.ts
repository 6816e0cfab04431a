import { setImmediate } from "node:timers/promises";
import { bufferOf } from "../../bytes/words.js";
import { RequestBuilder, type Received } from "../../formats/otlp/read/builder.js";
import { metricsOf, type ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import { PointCursor } from "../../formats/otlp/read/point.js";
import type { Rule } from "../../process/relabel/config.js";
import type { Clock } from "../../runtime/clock.js";
import { sameConfig } from "../../schema/compare.js";
import type { ReceiverContext } from "../receiver.js";
import { Fates, type Fate, type Group, type Heads, type Kept } from "./fates.js";
import { Lineage } from "./lineage.js";
import { follow, merge, type Contribution, type Target } from "./merging.js";
import { contributionOf, reshaped, type Sum } from "./reshaped-point.js";

export interface Relabelled {
  readonly requests: Received[];
  readonly filtered: number;
  /** Points that the rules leave without a name, or identical to another that they cannot be added to. */
  readonly collided: number;
  /** The metrics of those points. */
  readonly collisions: ReadonlySet<string>;
}

/** A point of a target that has several members. */
interface Share {
  readonly point: PointCursor;
  readonly group: Group;
  readonly kept: Kept;
  readonly contribution: Contribution;
}

/** Of series that cannot be added up, one is sent, until it has been silent for as long as Prometheus looks back. */
const SUCCEEDS_AFTER_MS = 300_000;
/** New series cost microseconds each, so the event loop gets a turn after this many. */
const DECIDED_AT_ONCE = 1000;

/** Applies relabel rules to received requests, one request at a time. */
export class Relabeller {
  readonly #lineage: Lineage;
  readonly #clock: Clock;
  #rules: readonly Rule[] = [];
  #fates!: Fates;

  constructor({ state, clock }: ReceiverContext) {
    this.#clock = clock;
    this.#lineage = new Lineage(state, clock.now());
  }

  configure(rules: readonly Rule[], maxSeries: number): void {
    this.#lineage.maxSeries = maxSeries;
    if (!sameConfig(rules, this.#rules)) this.#fates = new Fates((this.#rules = rules), this.#lineage);
  }

  close(): void {
    this.#lineage.close();
  }

  /** Every series is placed before any is written, since a later one may join an earlier. */
  async apply(requests: readonly Received[]): Promise<Relabelled> {
    const fates = this.#fates;
    const nowMs = this.#clock.now();
    if (this.#lineage.tend(nowMs, fates.count)) fates.forget();
    const placed: [ReceivedMetric, Group, Fate[]][] = [];
    let turnAt = fates.count + DECIDED_AT_ONCE;
    for (const { protobuf } of requests) {
      if (placed.length > 0) await setImmediate();
      for (const received of metricsOf(bufferOf(protobuf))) {
        const group = fates.groupOf(received);
        const all: Fate[] = [];
        for (const point = new PointCursor(received); point.next();) {
          const fate = fates.of(group, point);
          if (typeof fate !== "string") fate.member.seenMs = nowMs;
          all.push(fate);
          if (fates.count < turnAt) continue;
          turnAt += DECIDED_AT_ONCE;
          await setImmediate();
        }
        placed.push([received, group, all]);
      }
    }
    this.#lineage.noteSending();
    const output = new Output(nowMs);
    for (const [received, group, all] of placed) output.add(received, group, all);
    return output.finish();
  }
}

class Output {
  filtered = 0;
  collided = 0;
  readonly collisions = new Set<string>();
  readonly #builder = new RequestBuilder();
  readonly #shares = new Map<Target, Share[]>();
  readonly #variants = new Map<Heads, ReceivedMetric>();

  constructor(private readonly nowMs: number) {}

  add(received: ReceivedMetric, group: Group, fates: readonly Fate[]): void {
    const point = new PointCursor(received);
    for (const fate of fates) {
      point.next();
      if (fate === "filtered") this.filtered++;
      else if (fate === "nameless") this.#collide(group);
      else this.#keep(point, group, fate);
    }
  }

  finish(): Relabelled {
    for (const [target, shares] of this.#shares) this.#merge(target, shares);
    return {
      requests: this.#builder.finish(),
      filtered: this.filtered,
      collided: this.collided,
      collisions: this.collisions,
    };
  }

  #keep(point: PointCursor, group: Group, kept: Kept): void {
    const { target } = kept.member;
    if (!target.merged) {
      if (group.adding === "total") follow(contributionOf(point, kept, group.adding));
      return this.#write(point, kept);
    }
    if (!this.#shares.has(target)) this.#shares.set(target, []);
    const contribution = contributionOf(point, kept, group.adding);
    this.#shares.get(target)!.push({ point: point.held(), group, kept, contribution });
  }

  #merge(target: Target, shares: readonly Share[]): void {
    for (const { contribution } of shares) contribution.member.ended = contribution.ended;
    const live = shares.filter(({ contribution }) => !contribution.ended);
    const present = target.members.filter(({ ended, seenMs }) => !ended && this.nowMs - seenMs < SUCCEEDS_AFTER_MS);
    if (live.length === 0) return present.length === 0 ? this.#write(shares[0]!.point, shares[0]!.kept) : undefined;

    const first = live.find(({ kept }) => kept.member === present[0]) ?? live[0]!;
    const { adding } = first.group;
    const joins = ({ kept, contribution }: Share): boolean =>
      adding ? contribution.form === first.contribution.form : kept.member === present[0];
    const joined = live.filter(joins);
    for (const share of live) if (!joins(share)) this.#collide(share.group);
    if (!adding) return joined.forEach(({ point, kept }) => this.#write(point, kept));

    const contributions = joined.map(({ contribution }) => contribution);
    const numbers = merge(target, adding, contributions, live.length < shares.length);
    const { point, kept } = joined.reduce((a, b) => (b.contribution.timeMs > a.contribution.timeMs ? b : a));
    if (numbers) this.#write(point, kept, { numbers, startMs: target.startMs });
  }

  #write(point: PointCursor, kept: Kept, sum?: Sum): void {
    const metric = kept.heads ? this.#variantOf(point.metric, kept.heads) : point.metric;
    if (kept.attributes === undefined && !kept.dropped && !sum)
      return this.#builder.add(metric, point.view, point.from, point.to);
    const { view, length } = reshaped(point, kept, sum);
    this.#builder.add(metric, view, 0, length);
  }

  #variantOf(received: ReceivedMetric, heads: Heads): ReceivedMetric {
    if (this.#variants.get(heads)?.data !== received.data) this.#variants.set(heads, { ...received, ...heads });
    return this.#variants.get(heads)!;
  }

  #collide({ metric }: Group): void {
    this.collided++;
    this.collisions.add(metric.name);
  }
}
