import { hash } from "node:crypto";
import * as z from "zod";
import { GatewayError } from "../../model/errors.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { newTarget, type Member, type Target } from "./merging.js";

const DOCUMENT = "sums";
/** Whether sums may have been sent since they were saved. */
const BEHIND = "sums-behind";
/** A series that has been silent for this long is forgotten. */
const SILENT_MS = 3_600_000;
/** Past this many, series that stand alone are forgotten too, since the rules give the same answer again. */
const MAX_REMEMBERED = 500_000;
const SAVE_EVERY_MS = 15_000;

const numbers = z.array(z.number());
const savedSums = z.array(
  z.object({
    id: z.string(),
    total: numbers,
    form: z.string(),
    startMs: z.number(),
    forgotMs: z.number(),
    members: z.array(z.tuple([z.string(), z.number(), numbers])),
  }),
);

const digest = (text: string): string => hash("sha256", text, "base64url").slice(0, 20);

/**
 * Which received series leave as which. Summed counters outlive a restart. If what was saved is behind what was sent,
 * they start over, since a backend takes any fall for a reset, and only a fall to zero makes no spike.
 */
export class Lineage {
  maxSeries = Infinity;
  readonly #members = new Map<string, Member>();
  readonly #targets = new Map<string, Target>();
  #sweptMs: number;
  #savedMs: number;
  #sweepAt = MAX_REMEMBERED;
  #hasSums = false;
  /** When the sums were found lost, until the series that fed them have had time to come back. */
  #lostMs: number | undefined;

  constructor(
    private readonly state: SavedState,
    nowMs: number,
  ) {
    this.#sweptMs = this.#savedMs = nowMs;
    const sums = state.load(DOCUMENT, savedSums) ?? [];
    if (state.load(BEHIND, z.boolean()) || state.lost) this.#lostMs = nowMs;
    for (const { members, ...saved } of sums) {
      const target = newTarget(saved.id);
      this.#targets.set(target.id, target);
      if (this.#startsOver(target)) continue;
      Object.assign(target, saved, { merged: (this.#hasSums = true) });
      target.members = members.map(([id, timeMs, numbers]) => ({ id, target, timeMs, numbers, seenMs: nowMs }));
      for (const member of target.members) this.#members.set(member.id, member);
    }
  }

  /**
   * Each text tells a series from all others: as it came, and as it leaves.
   * @param mayBeSummed It is a total that the rules rob of something which could tell it from others.
   */
  memberOf(came: string, leaves: string, mayBeSummed: boolean): Member {
    const [id, targetId] = [digest(came + leaves), digest(leaves)];
    let member = this.#members.get(id);
    if (member) return member;
    if (this.#members.size >= this.maxSeries) {
      throw new GatewayError("TOO_MANY_SERIES", {
        message: "the receiver's relabel rules follow more series than limits.max_series allows",
        hint: "send fewer series, or raise limits.max_series",
      });
    }
    const target = this.#targets.get(targetId) ?? newTarget(targetId);
    this.#targets.set(targetId, target);
    this.#members.set(id, (member = { id, target, numbers: undefined, timeMs: 0, seenMs: 0 }));
    // Its fellows may come in later requests, and it must not pass for their whole sum until then.
    if (mayBeSummed && !target.merged) this.#startsOver(target);
    if (target.members.push(member) > 1) target.merged = this.#hasSums = true;
    return member;
  }

  /** Does what is due between two requests. Returns whether members were forgotten, which nobody may then hold. */
  tend(nowMs: number, remembered: number): boolean {
    if (nowMs - this.#savedMs >= SAVE_EVERY_MS) {
      this.#savedMs = nowMs;
      this.#save();
    }
    if (nowMs - (this.#lostMs ?? nowMs) >= SILENT_MS) this.#lostMs = undefined;
    const crowded = Math.max(remembered, this.#members.size) >= Math.min(this.#sweepAt, this.maxSeries);
    if (!crowded && nowMs - this.#sweptMs < SILENT_MS) return false;
    for (const target of this.#targets.values()) {
      const stays = ({ seenMs }: Member): boolean => nowMs - seenMs < SILENT_MS && (target.merged || !crowded);
      for (const member of target.members) {
        if (stays(member)) continue;
        this.#members.delete(member.id);
        target.forgotMs = Math.max(target.forgotMs, member.timeMs);
      }
      target.members = target.members.filter(stays);
      if (target.members.length === 0) this.#targets.delete(target.id);
    }
    this.#sweptMs = nowMs;
    this.#sweepAt = this.#members.size + MAX_REMEMBERED;
    return true;
  }

  /** Call it before any sum is sent. */
  noteSending(): void {
    if (this.#hasSums) this.state.save(BEHIND, true);
  }

  close(): void {
    this.#save();
    if (this.#hasSums) this.state.save(BEHIND, false);
  }

  /** If the sums were lost, makes it one that takes only what its members count from now on. */
  #startsOver(target: Target): boolean {
    if (this.#lostMs === undefined) return false;
    Object.assign(target, { merged: (this.#hasSums = true), total: [], form: "", forgotMs: this.#lostMs });
    return true;
  }

  #save(): void {
    if (!this.#hasSums) return;
    const sums = [...this.#targets.values()].filter(({ merged, total }) => merged && total?.every(Number.isFinite));
    this.state.save(
      DOCUMENT,
      sums.map(({ id, total, form, startMs, forgotMs, members }) => {
        const counted = members.filter(({ numbers }) => numbers?.every(Number.isFinite));
        return { id, total, form, startMs, forgotMs, members: counted.map((it) => [it.id, it.timeMs, it.numbers]) };
      }),
    );
  }
}
