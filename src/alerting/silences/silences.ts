import { hash, randomUUID } from "node:crypto";
import * as z from "zod";
import { GatewayError, toProblem } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import type { SilencesConfig } from "./config.js";
import { MatcherIndex } from "./matcher-index.js";
import { compileMatchers } from "./matchers.js";
import { silence, stateOf, type Silence, type SilenceRequest } from "./silence.js";

/**
 * An expired silence is kept this long, as in Alertmanager, so that a peer gateway that was down learns that it has
 * expired.
 */
const RETENTION_MS = 5 * 86_400_000;
/**
 * Silences are saved in sixteen files, by the first hex digit of their id, so that a change rewrites only a few
 * silences.
 */
const DOCUMENTS = [..."0123456789abcdef"];
const NONE: readonly Silence[] = [];

const saved = z.array(silence);

export interface SilencesOptions {
  readonly state: SavedState;
  readonly clock: Clock;
  readonly log: Logger;
  readonly limits: () => SilencesConfig;
  /** Called after a silence was added, edited or expired, here or on a peer. */
  readonly onChange: () => void;
}

/** The gateway's silences. Every change is saved before its call returns. */
export class Silences {
  readonly #byId = new Map<string, Silence>();
  #index = new MatcherIndex();
  #digest: string | undefined;

  constructor(private readonly options: SilencesOptions) {
    for (const name of DOCUMENTS) for (const one of options.state.load(name, saved) ?? []) this.#adopt(one);
  }

  all(): Silence[] {
    const oldestEndMs = this.options.clock.now() - RETENTION_MS;
    return [...this.#byId.values()].filter(({ endsMs }) => endsMs > oldestEndMs);
  }

  /** Throws `UNKNOWN_SILENCE`. */
  get(id: string): Silence {
    const found = this.#byId.get(id.toLowerCase());
    if (found) return found;
    const hint = "`brokerscope silence list` prints the ids";
    throw new GatewayError("UNKNOWN_SILENCE", { message: "no silence has this id", hint });
  }

  /**
   * A hash that is equal on two gateways if they hold the same silences. It is `undefined` while there are no silences.
   */
  get digest(): string | undefined {
    if (this.#byId.size === 0) return undefined;
    const versions = (): string[] => [...this.#byId.values()].map(({ id, updatedMs }) => `${id} ${updatedMs}`);
    return (this.#digest ??= hash("sha256", versions().sort().join()).slice(0, 16));
  }

  /** The active silences that match an alert. Pass the same `labels` object each time, since the match is cached. */
  silencing(labels: Labels, nowMs: number): readonly Silence[] {
    const ids = this.#index.idsMatching(labels);
    if (ids.length === 0) return NONE;
    return ids.flatMap((id) => this.#byId.get(id) ?? []).filter((one) => stateOf(one, nowMs) === "active");
  }

  /**
   * Whether any active silence matches an alert. Unlike `silencing`, it allocates no list, because it runs for every
   * firing alert.
   */
  isSilenced(labels: Labels, nowMs: number): boolean {
    for (const id of this.#index.idsMatching(labels)) {
      const found = this.#byId.get(id);
      if (found && stateOf(found, nowMs) === "active") return true;
    }
    return false;
  }

  /** When the next silence starts or ends. */
  nextChangeMs(nowMs: number): number {
    let nextMs = Infinity;
    for (const { startsMs, endsMs } of this.#byId.values())
      if (endsMs > nowMs) nextMs = Math.min(nextMs, startsMs > nowMs ? startsMs : endsMs);
    return nextMs;
  }

  /**
   * Adds a silence, or edits the one that the request names. As in Alertmanager, editing the matchers, or editing an
   * expired silence, ends the old one and makes a new one. Throws `BAD_REQUEST` or `UNKNOWN_SILENCE`.
   */
  set(request: SilenceRequest): Silence {
    const nowMs = this.options.clock.now();
    const named = request.id ? this.get(request.id) : undefined;
    const old = named && stateOf(named, nowMs) !== "expired" ? named : undefined;
    this.#check(request, old !== undefined, nowMs);

    const { matchers, endsMs, createdBy, comment } = request;
    const edited = old && JSON.stringify(old.matchers) === JSON.stringify(matchers) ? old : undefined;
    const wantedStartMs = request.startsMs ?? nowMs;
    const startsMs = wantedStartMs > nowMs ? wantedStartMs : Math.min(nowMs, edited?.startsMs ?? nowMs);
    const updatedMs = nextVersionMs(edited, nowMs);
    const next = { id: edited?.id ?? randomUUID(), matchers, startsMs, endsMs, updatedMs, createdBy, comment };
    this.#commit(old && !edited ? [next, expired(old, nowMs)] : [next]);
    return next;
  }

  /** Ends a silence now. Throws `UNKNOWN_SILENCE`. */
  expire(id: string): void {
    const nowMs = this.options.clock.now();
    const found = this.get(id);
    if (stateOf(found, nowMs) !== "expired") this.#commit([expired(found, nowMs)]);
  }

  /** Adopts the silences from another gateway that this gateway does not have, or has in an older version. */
  merge(theirs: readonly Silence[]): void {
    const oldestEndMs = this.options.clock.now() - RETENTION_MS;
    const newer = theirs.filter((one) => {
      const own = this.#byId.get(one.id);
      if (!own) return one.endsMs > oldestEndMs;
      // If both versions of a silence were updated at the same time, the one that ends earlier wins, so that all
      // gateways choose the same version.
      return one.updatedMs > own.updatedMs || (one.updatedMs === own.updatedMs && one.endsMs < own.endsMs);
    });
    if (newer.length > 0) this.#commit(newer);
  }

  #check(request: SilenceRequest, replacesOne: boolean, nowMs: number): void {
    const { matchers, startsMs = nowMs, endsMs, createdBy, comment } = request;
    const { max, max_size } = this.options.limits();
    const refuse = (message: string): never => {
      throw new GatewayError("BAD_REQUEST", { message });
    };
    const bytes = Buffer.byteLength(JSON.stringify({ matchers, createdBy, comment }));
    if (bytes > max_size)
      refuse(`the silence takes ${formatBytes(bytes)}, and silences.max_size allows ${formatBytes(max_size)}`);
    if (matchers.length === 0) refuse("a silence needs at least one matcher");
    if (compileMatchers(matchers)({}))
      refuse("at least one matcher must not match the empty string, or the silence would cover almost every alert");
    if (endsMs <= nowMs)
      refuse(`the end (endsAt) is in the past: the gateway's time is ${new Date(nowMs).toISOString()}`);
    if (endsMs <= startsMs) refuse("the end (endsAt) must be after the start (startsAt)");
    if (createdBy.trim() === "") refuse("a silence needs an author (createdBy)");
    if (!replacesOne && this.all().filter((one) => stateOf(one, nowMs) !== "expired").length >= max)
      refuse(`there are already ${max} silences, the most that silences.max allows: expire some, or raise the limit`);
  }

  #adopt(one: Silence): void {
    try {
      if (!this.#byId.has(one.id)) this.#index.add(one.id, one.matchers);
      this.#byId.set(one.id, one);
    } catch (error) {
      this.options.log.warn({ silence: one.id }, `a silence is ignored: ${toProblem(error).message}`);
    }
  }

  #commit(changed: readonly Silence[]): void {
    for (const one of changed) this.#adopt(one);
    const touched = new Set([...changed, ...this.#forgetOld()].map(({ id }) => id[0]!));
    const all = [...this.#byId.values()];
    for (const name of touched)
      this.options.state.save(
        name,
        all.filter(({ id }) => id[0] === name),
      );
    this.#digest = undefined;
    this.options.onChange();
  }

  /**
   * Drops and returns the silences that expired more than five days ago, and the oldest expired ones if there are more
   * than `silences.max`.
   */
  #forgetOld(): Silence[] {
    const nowMs = this.options.clock.now();
    const dropped = [...this.#byId.values()]
      .filter((one) => stateOf(one, nowMs) === "expired")
      .sort((a, b) => b.endsMs - a.endsMs)
      .filter(({ endsMs }, rank) => endsMs <= nowMs - RETENTION_MS || rank >= this.options.limits().max);
    for (const { id } of dropped) this.#byId.delete(id);
    // Silences cannot be removed from the matcher index, so it is rebuilt once more than half of it consists of dropped
    // silences.
    if (this.#index.size > 2 * this.#byId.size) {
      this.#index = new MatcherIndex();
      for (const { id, matchers } of this.#byId.values()) this.#index.add(id, matchers);
    }
    return dropped;
  }
}

/**
 * The update time for an edited silence. It is later than the previous version's, even if a gateway with a faster clock
 * wrote that version.
 */
function nextVersionMs(replaced: Silence | undefined, nowMs: number): number {
  return Math.max(nowMs, (replaced?.updatedMs ?? 0) + 1);
}

function expired(one: Silence, nowMs: number): Silence {
  return { ...one, startsMs: Math.min(one.startsMs, nowMs), endsMs: nowMs, updatedMs: nextVersionMs(one, nowMs) };
}
