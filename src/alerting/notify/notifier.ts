import * as z from "zod";
import type { Firing } from "../incidents/firing.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { Secret } from "../../schema/secret.js";
import type { Claim, Colleagues } from "./claims.js";
import { Courier } from "./courier.js";
import { digestOf } from "./digest.js";
import { Group, groupState, keysOf } from "./group.js";
import { grouped, labelMatcher, subjectsOf } from "./grouping.js";
import { notice, type Told } from "./notice.js";
import { Outbox, type OutboxStatus } from "./outbox.js";
import type { NotifierConfig } from "./service.js";

/** Many notices that leave in a row cost one write. */
const SAVE_DELAY_MS = 200;

const saved = z.object({ groups: z.array(groupState), waiting: z.array(notice) });

export interface NotifierStatus extends OutboxStatus {
  name: string;
  type: string;
}

/** What holds at one moment. */
export interface Situation {
  readonly firing: readonly Firing[];
  /** `awaited` is a source that has not been judged since the start. `gone` is no longer watched. */
  readonly standingOf: (source: string) => "judged" | "awaited" | "gone";
  readonly colleagues: Colleagues;
}

export interface NotifierOptions {
  readonly config: NotifierConfig;
  readonly name: string;
  /** Names its saved state. */
  readonly id: string;
  readonly state: SavedState;
  readonly clock: Clock;
  readonly log: Logger;
}

/** One entry under `notify`: what it has been told, and what it is to be told next. */
export class Notifier {
  /** When `take` has something to do even if nothing has changed. */
  dueMs = 0;
  readonly #courier: Courier;
  readonly #outbox: Outbox;
  readonly #matches: (labels: Labels) => boolean;
  readonly #groups: Map<string, Group>;
  /** The same on every gateway that sends the same alerts to the same place. */
  readonly destination: string;
  #firingGroups: ReadonlySet<string> = new Set();
  #repeatedMs = 0;
  #saving: NodeJS.Timeout | undefined;

  constructor(readonly options: NotifierOptions) {
    const { config, id, name, state, clock } = options;
    this.#courier = new Courier(config, clock);
    this.#outbox = new Outbox(this.#courier, clock, options.log.child({ notifier: name }), () => this.#saveSoon());
    this.#matches = labelMatcher(config.match);
    const secrets = Object.values(config).flatMap((value) => (value instanceof Secret ? value.reveal() : []));
    this.destination = digestOf([config.type, config.match, this.#courier.address.url, secrets]);
    const { groups = [], waiting = [] } = state.load(id, saved) ?? {};
    this.#groups = new Map(groups.map((group) => [group.key, new Group(group)]));
    for (const one of waiting) this.#outbox.add(one);
  }

  status(): NotifierStatus {
    return { name: this.options.name, type: this.options.config.type, ...this.#outbox.status() };
  }

  claims(): Record<string, Claim> {
    const shared = [...this.#groups].filter(([, { state }]) => state.isClusterWide);
    return Object.fromEntries(
      shared.map(([key, { state, lastToldMs }]) => {
        const told = this.#outbox.has(key) ? undefined : digestOf(keysOf(state.told));
        return [key, { fires: this.#firingGroups.has(key), told, toldAtMs: lastToldMs }];
      }),
    );
  }

  take(situation: Situation): void {
    const nowMs = this.options.clock.now();
    const present = grouped(
      situation.firing.filter(({ labels }) => this.#matches(labels)),
      [...this.#groups.values()].map(({ state }) => state),
    );
    this.#firingGroups = new Set(
      [...present].flatMap(([key, members]) => (members.some(({ state }) => state !== "interrupted") ? key : [])),
    );
    for (const [key, [first]] of present) {
      const blank = { key, told: [], members: {}, toldAtMs: [], isFlapping: false };
      if (!this.#groups.has(key)) this.#groups.set(key, new Group({ ...blank, isClusterWide: !!first!.cluster }));
    }
    this.dueMs = Infinity;
    for (const [key, group] of this.#groups) {
      if (!present.has(key) && group.isForgotten(nowMs)) this.#groups.delete(key);
      else this.dueMs = Math.min(this.dueMs, this.#consider(group, present.get(key) ?? [], situation, nowMs));
    }
    this.#repeat(nowMs);
  }

  async close(): Promise<void> {
    await this.#outbox.close();
    if (this.#saving) this.#save();
  }

  /** Tells of a group if that is due. Returns when to look at it again. */
  #consider(group: Group, present: readonly Firing[], { standingOf, colleagues }: Situation, nowMs: number): number {
    const { state } = group;
    const standings = Object.values(state.members).map(standingOf);
    const isAwaited = standings.includes("awaited");
    const others = colleagues.answering.filter(({ claims }) => state.isClusterWide && claims[this.destination]);
    const claims = others.flatMap(({ claims }) => claims[this.destination]![state.key] ?? []);
    const saidOf = (subjects: readonly Told[]): Claim | undefined =>
      claims.find(({ told, toldAtMs }) => toldAtMs > group.lastToldMs && told === digestOf(keysOf(subjects)));

    // A node that has died holds no fault of the cluster open, as long as another can judge it.
    const judged = present.filter(({ state }) => state !== "interrupted");
    const hasPassed = ([id, source]: [string, string]): boolean =>
      standingOf(source) === "judged" && !present.some((firing) => firing.id === id);
    const isJudgedElsewhere =
      state.isClusterWide && (judged.length > 0 || Object.entries(state.members).some(hasPassed) || saidOf([]));
    const members = isJudgedElsewhere ? judged : present;
    const firesElsewhere = members.length === 0 && claims.some(({ fires }) => fires);
    const subjects = subjectsOf(members, state.told, isAwaited || firesElsewhere);

    const isEager = this.#courier.service.repeatMs !== undefined;
    const dueMs = group.dueMs(subjects, nowMs, isEager);
    if (dueMs < Infinity) {
      const said = isEager ? undefined : saidOf(subjects);
      // Those that know nothing of it yet share one turn, in which they may notice it.
      const ahead = others.filter(({ goesFirst }) => goesFirst && !isEager);
      const aware = ahead.filter(({ claims }) => claims[this.destination]![state.key]);
      const turnMs = Math.max(aware.length, Math.min(1, ahead.length)) * colleagues.turnMs;
      const isEarly = nowMs < dueMs + turnMs || (state.isClusterWide && colleagues.isUnsettled);
      if (!said && (isEarly || members.some(({ awaitsCulprits }) => awaitsCulprits))) return dueMs + turnMs;

      const next = group.tell(subjects, said?.toldAtMs ?? nowMs);
      if (next.kind === "ended" && standings.length > 0 && standings.every((standing) => standing === "gone"))
        next.remark = "It was not seen to recover: the gateway no longer watches it.";
      if (!said) this.#outbox.add(next);
      this.#saveSoon();
    }
    this.#enlist(group, members, isAwaited);
    return isAwaited ? nowMs : Infinity;
  }

  #enlist({ state }: Group, members: readonly Firing[], keepsOthers: boolean): void {
    if (members.some(({ id }) => !(id in state.members))) this.#saveSoon();
    if (!keepsOthers) state.members = {};
    for (const { id, source } of members) state.members[id] = source;
  }

  #repeat(nowMs: number): void {
    const { repeatMs } = this.#courier.service;
    if (repeatMs === undefined) return;
    if (Math.abs(nowMs - this.#repeatedMs) >= repeatMs) {
      this.#repeatedMs = nowMs;
      for (const [group, { state }] of this.#groups) {
        const { told: firing } = state;
        if (firing.length > 0 && !this.#outbox.has(group))
          this.#outbox.add({ group, kind: "changed", timeMs: nowMs, firing, ended: [] });
      }
    }
    if (this.#groups.size > 0) this.dueMs = Math.min(this.dueMs, this.#repeatedMs + repeatMs);
  }

  #saveSoon(): void {
    this.#saving ??= setTimeout(() => this.#save(), SAVE_DELAY_MS);
  }

  #save(): void {
    clearTimeout(this.#saving);
    this.#saving = undefined;
    const groups = [...this.#groups.values()].map(({ state }) => state);
    this.options.state.save(this.options.id, { groups, waiting: this.#outbox.notices });
  }
}
