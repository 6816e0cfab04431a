/** Runs the entries under `receivers`, and connects them to the exporters. */
import { join } from "node:path";
import { receivers as own } from "../catalog/receivers.js";
import type { Exporter } from "../exporters/exporter.js";
import { Forwarder } from "../exporters/forwarder.js";
import type { Receiver, ReceiverConfig, ReceiverKind, GatewaySettings } from "../receivers/receiver.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { Pool } from "../runtime/pool.js";
import type { StateStore } from "../runtime/state/saved-state.js";
import type { Source } from "../sources/source.js";
import type { Collection } from "../store/collection.js";

export interface ReceiversOptions {
  readonly kinds: { readonly receivers: readonly ReceiverKind[] };
  readonly exporters: () => readonly Exporter[];
  readonly pool: Pool;
  readonly state: StateStore;
  readonly clock: Clock;
  readonly log: Logger;
}

export class Receivers {
  /** A source of the gateway's own metrics about its receivers. It reports their problems as warnings. */
  readonly source: Source = { endpoints: [{ name: "receivers", collect: (out) => this.#report(out) }] };
  /** The running receivers, by name. */
  readonly #running = new Map<string, { type: string; receiver: Receiver }>();
  readonly #forwarder: Forwarder;

  constructor(private readonly options: ReceiversOptions) {
    this.#forwarder = new Forwarder(options.exporters);
  }

  /**
   * Starts, updates and stops receivers to match a configuration. A receiver that keeps its name keeps its counters,
   * and a listener that keeps its address keeps its connections.
   */
  async configure(
    config: GatewaySettings & { readonly receivers: readonly ReceiverConfig[]; readonly state_dir: string },
  ): Promise<void> {
    const { kinds, pool, clock } = this.options;
    const wanted = named(config.receivers);
    await this.#closeAllBut(wanted);
    for (const [name, entry] of wanted) {
      const { type } = entry;
      if (!this.#running.has(name)) {
        const log = this.options.log.child({ receiver: name });
        const folder = `receivers/${encodeURIComponent(name)}`;
        const [state, directory] = [this.options.state.folder(folder), join(config.state_dir, folder)];
        const kind = kinds.receivers.find((row) => row.type === type)!;
        this.#running.set(name, {
          type,
          receiver: await kind.create({ forwarder: this.#forwarder, pool, state, directory, clock, log }),
        });
      }
      await this.#running.get(name)!.receiver.configure(entry, config);
    }
  }

  close(): Promise<void> {
    return this.#closeAllBut(new Map());
  }

  async #closeAllBut(wanted: ReadonlyMap<string, ReceiverConfig>): Promise<void> {
    const leaving = [...this.#running].filter(([name, { type }]) => wanted.get(name)?.type !== type);
    for (const [name] of leaving) this.#running.delete(name);
    await Promise.all(leaving.map(([, { receiver }]) => receiver.close()));
  }

  #report(out: Collection): void {
    for (const [receiver, running] of this.#running) {
      const { points, refusals, problems } = running.receiver.report();
      for (const [result, count] of Object.entries(points)) out.add(own.receiverPoints, count, { receiver, result });
      for (const [code, count] of refusals) out.add(own.receiverRefusals, count, { receiver, code });
      for (const problem of problems) out.warn({ ...problem, message: `receiver ${receiver}: ${problem.message}` });
    }
  }
}

function named(configs: readonly ReceiverConfig[]): Map<string, ReceiverConfig> {
  const byName = new Map(
    configs.flatMap((config) => (config.name === undefined ? [] : [[config.name, config] as const])),
  );
  for (const config of configs.filter(({ name }) => name === undefined)) {
    let name = config.type;
    for (let number = 2; byName.has(name); number++) name = `${config.type}-${number}`;
    byName.set(name, config);
  }
  return byName;
}
