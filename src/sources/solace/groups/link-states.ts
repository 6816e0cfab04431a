import { broker } from "../../../catalog/broker.js";
import { explain } from "../../../catalog/reasons.js";
import { solace } from "../../../catalog/solace.js";
import type { Labels } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";

export interface LinkState {
  /** Why the link is down, in the broker's words if it gives any. `undefined` while the link is up. */
  readonly fault?: string;
  /** For each part of the link, such as its queue or channels, whether that part works fully. */
  readonly parts?: Readonly<Record<string, boolean | undefined>>;
}

/**
 * Gathers the states of bridges and other links during one collection. Two links may have the same labels, as a primary
 * and a backup bridge do, or a Kafka sender and a receiver. The worse of the two states is then reported.
 */
export class LinkStates {
  readonly #links = new Map<string, { labels: Labels; states: LinkState[] }>();

  /** @param state `undefined` for a link that an operator has disabled. */
  add(labels: Labels, state: LinkState | undefined): void {
    const key = JSON.stringify(labels);
    if (!this.#links.has(key)) this.#links.set(key, { labels, states: [] });
    if (state) this.#links.get(key)!.states.push(state);
  }

  report(out: Collection): void {
    for (const { labels, states } of this.#links.values()) {
      out.add(solace.linkEnabled, Number(states.length > 0), labels);
      if (states.length === 0) continue;
      const fault = states.find((state) => state.fault !== undefined)?.fault;
      out.add(broker.linkUp, Number(fault === undefined), labels);
      explain(out, broker.linkUp, fault, labels);
      if (fault !== undefined) continue;
      const parts = states.flatMap((state) => Object.entries(state.parts ?? {}));
      // Two links with the same labels can report the same component, such as their queue. Failing components are added
      // first, because a collection keeps the first value of a series.
      for (const [part, whole] of parts.sort(([, a], [, b]) => Number(a === true) - Number(b === true))) {
        if (whole !== undefined) out.add(solace.linkComplete, Number(whole), { ...labels, part });
      }
    }
  }
}
