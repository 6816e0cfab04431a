import { sameConfig } from "../../schema/compare.js";
import type { Claims } from "./claims.js";
import { namesOf } from "./config.js";
import { digestOf } from "./digest.js";
import { Notifier, type NotifierOptions, type NotifierStatus, type Situation } from "./notifier.js";
import type { NotifierConfig } from "./service.js";

/** All the notifiers of a gateway. */
export class Notifications {
  #notifiers: readonly Notifier[] = [];
  #takenMs = 0;

  constructor(private readonly shared: Pick<NotifierOptions, "state" | "clock" | "log">) {}

  /** A notifier whose url or key changes goes on from what it had been told. */
  async configure(configs: readonly NotifierConfig[]): Promise<void> {
    const names = namesOf(configs);
    const wanted = configs.map((config, index) => ({ config, name: names[index]!, id: idOf(configs, index) }));
    const running = wanted.map((entry) =>
      this.#notifiers.find(({ options: { config, name, id } }) => sameConfig({ config, name, id }, entry)),
    );
    const leaving = this.#notifiers.filter((notifier) => !running.includes(notifier));
    this.#notifiers = running.filter((notifier) => notifier !== undefined);
    await Promise.all(leaving.map((notifier) => notifier.close()));
    this.#notifiers = wanted.map((entry, index) => running[index] ?? new Notifier({ ...this.shared, ...entry }));
  }

  get isDue(): boolean {
    const nowMs = this.shared.clock.now();
    // After the clock has stepped back, what was planned lies too far ahead.
    return nowMs < this.#takenMs || this.#notifiers.some(({ dueMs }) => dueMs <= nowMs);
  }

  take(situation: Situation): void {
    this.#takenMs = this.shared.clock.now();
    for (const notifier of this.#notifiers) notifier.take(situation);
  }

  status(): NotifierStatus[] {
    return this.#notifiers.map((notifier) => notifier.status());
  }

  claims(): Claims {
    return Object.fromEntries(this.#notifiers.map((notifier) => [notifier.destination, notifier.claims()]));
  }
}

/** It stays the same when other notifiers are added, and when a secret is rotated. */
function idOf(configs: readonly NotifierConfig[], index: number): string {
  const traits = configs.map(({ type, name, match }) => digestOf([type, name ?? match]));
  const twins = traits.slice(0, index).filter((other) => other === traits[index]).length;
  return `${configs[index]!.type}-${traits[index]}-${twins}`;
}
