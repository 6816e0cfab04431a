import { broker } from "../../../catalog/broker.js";
import { explain } from "../../../catalog/reasons.js";
import { solace } from "../../../catalog/solace.js";
import type { Labels } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";

export interface LinkState {
  /** Why it is down, in the broker's words where it has any. Absent while it is up. */
  readonly fault?: string;
  /** Whether each part that the link has is whole. */
  readonly parts?: Readonly<Record<string, boolean | undefined>>;
}

/**
 * The links of one collection. Two may share their labels, as a primary and a backup bridge do, or a Kafka sender and a
 * receiver. The one that is worse off then speaks for both.
 */
export class LinkStates {
  readonly #links = new Map<string, { labels: Labels; states: LinkState[] }>();

  /** @param state Absent for a link that is turned off on purpose. */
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
      // The first value of a series wins.
      for (const [part, whole] of parts.sort(([, a], [, b]) => Number(a === true) - Number(b === true))) {
        if (whole !== undefined) out.add(solace.linkComplete, Number(whole), { ...labels, part });
      }
    }
  }
}
