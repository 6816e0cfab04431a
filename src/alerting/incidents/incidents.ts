import { randomBytes } from "node:crypto";
import { describeCulprit } from "../../model/culprit.js";
import { toProblem } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import { SerialQueue } from "../../runtime/serial-queue.js";
import { NO_CHART, withAdditions, type Additions } from "./additions.js";
import type { Archive } from "./archive.js";
import { firingId, FLAP_MS, utc, type Firing } from "./firing.js";
import type { Incident, Outline, Step } from "./incident.js";

/** Of one check on one source. A thousand queues that fire at once would otherwise push out every other incident. */
const MAX_OPEN = 5;
const MAX_CULPRITS = 10;
const STOP_TIMEOUT_MS = 2000;
/** An open incident is written again after as long as it has lasted, within these bounds. */
const REWRITE_MS = { least: 30_000, most: 15 * 60_000 };

/** What incidents need to know of the gateway's sources. */
export interface Witness {
  /** What holds for a source now. `awaited`: it has not been judged since the start. `gone`: it is not watched. */
  firingOf(source: string): readonly Firing[] | "awaited" | "gone";
  /** What a source remembers of the last half hour. */
  recall(source: string, subject: Labels): Additions;
}

interface Open {
  outline: Outline;
  /** Not yet written. */
  readonly steps: Step[];
  isJudged: boolean;
  rewriteMs: number;
}

/** Opens an incident when a check fires, follows it, and ends it when the check has been seen to pass. */
export class Incidents {
  /** By source, then by the id of the `Firing`. */
  readonly #open = new Map<string, Map<string, Open>>();
  /** Those that ended lately, oldest first. */
  #ended: Outline[] = [];
  readonly #turns = new SerialQueue();
  #retryMs = 0;

  /** Takes up the incidents that were open when the gateway stopped. */
  constructor(
    private readonly archive: Archive,
    private readonly witness: Witness,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    for (const outline of archive.outlines().reverse()) {
      const step: Step = { timeMs: clock.now(), kind: "restart", text: "The gateway was started again" };
      if (outline.endedMs === null) this.#follow(outline, [step]);
      else if (clock.now() - outline.endedMs < FLAP_MS) this.#ended.push(outline);
    }
  }

  /** Brings the incidents of these sources in line with their checks, and writes any that are due. */
  take(changed: Iterable<string>): void {
    const nowMs = this.clock.now();
    for (const source of changed) this.#compare(source, nowMs);
    for (const open of this.#everyOpen()) if (nowMs >= open.rewriteMs) this.#write(open);
    if (this.archive.isRefused && Math.abs(nowMs - this.#retryMs) >= REWRITE_MS.least) {
      this.#retryMs = nowMs;
      this.#inBackground(() => this.archive.retry());
    }
  }

  get sources(): string[] {
    return [...this.#open.keys()];
  }

  /** Newest first. */
  list(): Promise<Outline[]> {
    return this.#turns.run(() => this.archive.outlines());
  }

  /** An open one is brought up to this moment. */
  async read(id: string): Promise<Incident | undefined> {
    const kept = await this.#turns.run(() => this.archive.read(id));
    const open = this.#everyOpen().find(({ outline }) => outline.id === id);
    return kept && open ? withAdditions(kept, this.witness.recall(kept.source, kept.subject)) : kept;
  }

  /** Open incidents lack only their latest samples, which are not worth holding up a stop. */
  async close(): Promise<void> {
    await this.#turns.run(() => this.archive.retry());
    const deadline = this.clock.monotonic() + STOP_TIMEOUT_MS;
    for (const open of this.#everyOpen()) {
      if (this.clock.monotonic() > deadline) return;
      this.#write(open);
      await this.#turns.idle;
    }
  }

  #everyOpen(): Open[] {
    return [...this.#open.values()].flatMap((ofSource) => [...ofSource.values()]);
  }

  #compare(source: string, nowMs: number): void {
    const found = this.witness.firingOf(source);
    if (found === "awaited") return;
    const holding = new Map((found === "gone" ? [] : found).map((firing) => [firing.id, firing]));
    const ofSource = this.#open.get(source);
    for (const [id, open] of ofSource ?? []) {
      const firing = holding.get(id);
      if (firing) this.#note(open, firing, nowMs);
      else {
        ofSource!.delete(id);
        this.#end(open, found === "gone" ? "The gateway no longer watches it" : "The check stopped firing", nowMs);
      }
    }
    if (ofSource?.size === 0) this.#open.delete(source);

    const firing = [...holding.values()].filter(({ state }) => state === "firing");
    for (const alert of new Set(firing.map((one) => one.alert))) {
      const own = firing.filter((one) => one.alert === alert);
      const fresh = own.filter(({ id }) => !ofSource?.has(id));
      const room = Math.max(0, MAX_OPEN - (own.length - fresh.length));
      const omitted = own.reduce((sum, one) => sum + (one.omitted ?? 0), Math.max(0, fresh.length - room));
      for (const one of fresh.slice(0, room)) this.#start(one, omitted || undefined, nowMs);
    }
  }

  /** From its third bout on, a check that flaps goes on in one incident. */
  #start(firing: Firing, omitted: number | undefined, nowMs: number): void {
    const { alert, severity, labels, source, subject, sinceMs: startedMs, summary, advice } = firing;
    this.#ended = this.#ended.filter(({ endedMs }) => nowMs - endedMs! < FLAP_MS);
    const bouts = this.#ended.filter((outline) => firingId(outline) === firing.id);
    const resumed = bouts.length >= 2 ? bouts.at(-1) : undefined;
    const id = `${utc(startedMs).slice(0, 16).replace(/[-:]/g, "").replace(" ", "-")}-${randomBytes(3).toString("hex")}`;
    const fresh = { id, alert, severity, labels, source, subject, startedMs, summary, advice, omitted, culprits: [] };
    const open = this.#follow({ ...(resumed ?? fresh), endedMs: null }, [
      ...(startedMs < nowMs - 1000 ? [{ timeMs: startedMs, kind: "began", text: "The condition began" } as const] : []),
      { timeMs: nowMs, kind: "fired", text: `${alert} fired: ${summary}` },
    ]);
    this.#note(open, firing, nowMs);
  }

  #follow(outline: Outline, steps: Step[]): Open {
    const open = { outline, steps, isJudged: true, rewriteMs: 0 };
    const ofSource = this.#open.get(outline.source) ?? new Map<string, Open>();
    this.#open.set(outline.source, ofSource.set(firingId(outline), open));
    return open;
  }

  #note(open: Open, { state, summary, culprits = [] }: Firing, timeMs: number): void {
    const { steps, outline } = open;
    const isJudged = state !== "interrupted";
    if (isJudged !== open.isJudged) {
      const text = isJudged ? `It is judged again: ${summary}` : `It cannot be judged: ${summary}`;
      steps.push({ timeMs, kind: isJudged ? "fired" : "unjudged", text });
    }
    open.isJudged = isJudged;
    const named = new Map(outline.culprits.map((culprit) => [culprit.name, culprit]));
    for (const culprit of culprits) {
      if (!named.has(culprit.name) && named.size >= MAX_CULPRITS) continue;
      if (!named.has(culprit.name)) steps.push({ timeMs, kind: "culprit", text: describeCulprit(culprit) });
      named.set(culprit.name, { ...culprit });
    }
    open.outline = { ...outline, culprits: [...named.values()] };
    if (steps.length > 0) open.rewriteMs = 0;
  }

  #end(open: Open, text: string, nowMs: number): void {
    const endedMs = Math.max(nowMs, open.outline.startedMs);
    open.outline = { ...open.outline, endedMs };
    open.steps.push({ timeMs: endedMs, kind: "ended", text });
    this.#ended.push(open.outline);
    this.#write(open);
  }

  #write(open: Open): void {
    const { outline } = open;
    const steps = open.steps.splice(0);
    const nowMs = this.clock.now();
    open.rewriteMs = nowMs + Math.min(REWRITE_MS.most, Math.max(REWRITE_MS.least, nowMs - outline.startedMs));
    this.#inBackground(async () => {
      const recalled = this.witness.recall(outline.source, outline.subject);
      // A file that was damaged or deleted meanwhile is begun anew.
      const kept = await this.archive.read(outline.id).catch(() => undefined);
      const incident = { ...outline, course: kept?.course ?? [], node: kept?.node ?? NO_CHART, queue: kept?.queue };
      await this.archive.keep(withAdditions(incident, { ...recalled, steps: [...recalled.steps, ...steps] }));
    });
  }

  #inBackground(work: () => Promise<void>): void {
    this.#turns.run(work).catch((error) => this.log.error(toProblem(error), "an incident could not be kept"));
  }
}
