import { tuneForTargets } from "../runtime/v8-tuning.js";
import { sameConfig } from "../schema/compare.js";
import { createTarget, keepsPushes, type Services, type Target } from "./target.js";
import { keyOf, type TargetConfig } from "./target-config.js";
import type { Runner } from "./runner.js";
import type { Schedule } from "./schedule.js";

/** Starts and stops targets as the configuration and the results of discovery change. */
export class TargetManager {
  /** The running targets, in the order that `sync` was given. */
  targets: readonly Target[] = [];
  #byKey = new Map<string, Target>();
  #started = false;

  constructor(
    private readonly services: Services,
    private readonly schedule: Schedule,
  ) {}

  get(key: string): Target | undefined {
    return this.#byKey.get(key);
  }

  /** Starts collecting. Resolves after the first collection from each target has finished or timed out. */
  start(): Promise<void> {
    this.#started = true;
    return this.schedule.add(inStartingOrder(this.targets));
  }

  /** Runs exactly these targets, keeping those whose settings are unchanged. Returns whether any target was stopped. */
  async sync(targetConfigs: readonly TargetConfig[]): Promise<boolean> {
    const wanted = new Map<string, TargetConfig>();
    for (const targetConfig of targetConfigs)
      if (!wanted.has(keyOf(targetConfig))) wanted.set(keyOf(targetConfig), targetConfig);
    tuneForTargets(wanted.size);
    const before = [...this.#byKey];
    const kept = new Map(before.filter(([key, { config }]) => sameConfig(wanted.get(key), config)));
    const leaving = before.filter(([key]) => !kept.has(key));
    const replaced = new Map(
      leaving.filter(([key, target]) => wanted.has(key) && keepsPushes(target, wanted.get(key)!)),
    );
    this.#set([...kept, ...replaced]);
    this.schedule.remove(leaving.map(([, { runner }]) => runner));
    await Promise.all(leaving.map(([key, { runner }]) => runner.stop(!replaced.has(key))));

    const targets = new Map<string, Target>();
    try {
      for (const [key, targetConfig] of wanted) {
        targets.set(
          key,
          kept.get(key) ?? (await createTarget(targetConfig, this.services, targets, replaced.get(key))),
        );
      }
    } finally {
      this.#set([...targets, ...kept]);
      const fresh = [...targets].flatMap(([key, target]) => (kept.has(key) ? [] : target));
      if (this.#started) void this.schedule.add(inStartingOrder(fresh));
    }
    return leaving.length > 0;
  }

  async stop(): Promise<void> {
    const runners = this.targets.map(({ runner }) => runner);
    this.schedule.remove(runners);
    await Promise.all(runners.map((runner) => runner.stop(false)));
    this.#set([]);
  }

  #set(entries: [string, Target][]): void {
    this.#byKey = new Map(entries);
    this.targets = [...this.#byKey.values()];
  }
}

/**
 * Puts the broker on this host last among the brokers, just before the host's own metrics, so that both are polled in
 * the same batch.
 */
function inStartingOrder(targets: readonly Target[]): Runner[] {
  const localBrokers = targets.flatMap(({ config: { localBroker } }) => (localBroker ? keyOf(localBroker) : []));
  const isLate = ({ config }: Target): number =>
    Number(!(config.broker ?? config.scrape) || localBrokers.includes(keyOf(config)));
  return targets.toSorted((a, b) => isLate(a) - isLate(b)).map(({ runner }) => runner);
}
