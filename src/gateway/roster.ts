import { tuneForResources } from "../runtime/v8-tuning.js";
import { sameConfig } from "../schema/compare.js";
import { assemble, keepsPushes, type Services, type Unit } from "./assemble.js";
import { keyOf, type Blueprint } from "./blueprint.js";
import type { Runner } from "./runner.js";
import type { Schedule } from "./schedule.js";

/** The units that run now. */
export class Roster {
  /** In the order of their blueprints. */
  units: readonly Unit[] = [];
  #byKey = new Map<string, Unit>();
  #started = false;

  constructor(
    private readonly services: Services,
    private readonly schedule: Schedule,
  ) {}

  get(key: string): Unit | undefined {
    return this.#byKey.get(key);
  }

  /** Resolves after the first round of each unit. */
  start(): Promise<void> {
    this.#started = true;
    return this.schedule.add(inStartingOrder(this.units));
  }

  /** Keeps each unit whose blueprint is unchanged, with all its state. Returns whether any other has stopped. */
  async arrange(blueprints: readonly Blueprint[]): Promise<boolean> {
    const wanted = new Map<string, Blueprint>();
    for (const blueprint of blueprints) if (!wanted.has(keyOf(blueprint))) wanted.set(keyOf(blueprint), blueprint);
    tuneForResources(wanted.size);
    const before = [...this.#byKey];
    const kept = new Map(before.filter(([key, { blueprint }]) => sameConfig(wanted.get(key), blueprint)));
    const leaving = before.filter(([key]) => !kept.has(key));
    const replaced = new Map(leaving.filter(([key, unit]) => wanted.has(key) && keepsPushes(unit, wanted.get(key)!)));
    this.#set([...kept, ...replaced]);
    this.schedule.remove(leaving.map(([, { runner }]) => runner));
    await Promise.all(leaving.map(([key, { runner }]) => runner.stop(!replaced.has(key))));

    const units = new Map<string, Unit>();
    try {
      for (const [key, blueprint] of wanted) {
        units.set(key, kept.get(key) ?? (await assemble(blueprint, this.services, units, replaced.get(key))));
      }
    } finally {
      this.#set([...units, ...kept]);
      const fresh = [...units].flatMap(([key, unit]) => (kept.has(key) ? [] : unit));
      if (this.#started) void this.schedule.add(inStartingOrder(fresh));
    }
    return leaving.length > 0;
  }

  async stop(): Promise<void> {
    const runners = this.units.map(({ runner }) => runner);
    this.schedule.remove(runners);
    await Promise.all(runners.map((runner) => runner.stop(false)));
    this.#set([]);
  }

  #set(entries: [string, Unit][]): void {
    this.#byKey = new Map(entries);
    this.units = [...this.#byKey.values()];
  }
}

/** The host stays in step with the broker whose role it takes, which therefore comes just before it. */
function inStartingOrder(units: readonly Unit[]): Runner[] {
  const followed = units.flatMap(({ blueprint: { beside } }) => (beside ? keyOf(beside) : []));
  const isLate = ({ blueprint }: Unit): number =>
    Number(!(blueprint.broker ?? blueprint.scrape) || followed.includes(keyOf(blueprint)));
  return units.toSorted((a, b) => isLate(a) - isLate(b)).map(({ runner }) => runner);
}
