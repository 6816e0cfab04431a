/** The real alert store on real resources, whose series the test writes by hand in place of a broker's endpoints. */
import { AlertStore } from "../../../../src/alerting/state/store.js";
import { broker } from "../../../../src/catalog/broker.js";
import { parseConfig } from "../../../../src/config/load.js";
import { Resource } from "../../../../src/store/resource.js";
import { fakeClock } from "../../../../tools/rig/basics.js";
import { memoryState } from "../../../support/checks/judged.js";

export const INTERVAL_MS = 15_000;
export const DISCOVERY = [{ type: "static", groups: [], broker: { type: "lavinmq" } }];

/** A broker's target. As in the gateway, a failing endpoint keeps its last series for three rounds. */
class Node {
  #tables = new Map();
  #failures = new Map();

  constructor(rig, { kind = "lavinmq", node = "mq-1", cluster, endpoints = ["metrics"], settings, ...target }) {
    const { clock, state, store } = rig;
    const labels = { "broker.node": node, ...(cluster && { "broker.cluster": cluster }) };
    const identity = { service: kind, instance: node, attributes: {} };
    const publish = async () => {};
    this.resource = new Resource({ identity, labels, hasRole: true, maxSeries: Infinity, clock, publish });
    this.key = this.resource.key;
    for (const name of ["", ...endpoints, "checks"]) this.#tables.set(name, this.resource.addTable(name));
    this.source = store.attach({
      ...{ kind, resource: this.resource, intervalMs: INTERVAL_MS, isDiscovered: false },
      broker: { type: kind, ...settings },
      state: state.folder(`sources/${node}`),
      endpoints: () =>
        endpoints.map((name) => ({ name, derived: false, ok: !this.#failures.get(name), error: this.errors[name] })),
      details: () => ({ nodeName: `rabbit@${node}` }),
      ...target,
    });
  }

  /**
   * Collects and evaluates once.
   * @param replies By endpoint: rows of `[metric, value, labels]` or functions of the collection, or an error's code.
   */
  async round(replies, role = "standalone") {
    const { resource } = this;
    this.errors = {};
    await resource.transact(() => ((resource.role = role), {}));
    for (const [name, reply] of Object.entries(replies)) {
      const failures = typeof reply === "string" ? (this.#failures.get(name) ?? 0) + 1 : 0;
      this.#failures.set(name, failures);
      if (failures === 0)
        await this.#commit(name, (out) => {
          for (const row of reply) {
            if (row.call) row(out);
            else out.add(...row);
          }
        });
      else {
        this.errors[name] = { code: reply };
        this.#tables.get(name).failing = true;
        if (failures >= 3) await resource.transact(() => ({ end: [this.#tables.get(name)] }));
      }
    }
    await this.#commit("", (out) => out.add(broker.up, Number(typeof replies.metrics !== "string")));
    await this.#commit("checks", (out) => this.source.endpoints[0].collect(out));
    await resource.flush();
  }

  async #commit(name, fill) {
    const collection = await this.resource.open(this.#tables.get(name));
    await fill(collection);
    await this.resource.transact(() => ({ commit: [{ collection }] }));
  }
}

const configs = new Map();

/** Parsing is slower than a round, so each distinct configuration is parsed once. */
export function configOf(given) {
  const key = JSON.stringify(given);
  if (!configs.has(key)) configs.set(key, parseConfig(given));
  return { ...configs.get(key) };
}

/** Starts the alerting of one gateway. To restart it, start another with the same `clock` and `state`. */
export function startAlerts(given = {}, { clock = fakeClock(), state = memoryState() } = {}) {
  const nodes = new Map();
  const rig = {
    clock,
    state,
    config: configOf(given),
    reload: (changed) => void (rig.config = configOf(changed)),
    /** Adds a target, or rebuilds it as a reload does. */
    watch(options = {}) {
      const node = new Node(rig, options);
      nodes.set(node.key, node);
      rig.store.retain(new Set(nodes.keys()));
      return node;
    },
    unwatch({ key }) {
      nodes.delete(key);
      rig.store.retain(new Set(nodes.keys()));
    },
    /** Plays rounds in which `node` gives the same replies. */
    async play(count, node, replies, role) {
      for (let round = 0; round < count; round++) {
        clock.advance(INTERVAL_MS);
        await node?.round(replies, role);
        rig.store.expire();
        // The gateway reads the feed after every round, which is when inhibition is brought up to date.
        rig.store.firing();
      }
    },
    firing: (check) => rig.store.firing().filter((alert) => alert.check === check),
    results: ({ key }, check) => rig.store.results(key).filter(({ alert }) => alert === check),
    endOf: ({ id, target }) => rig.store.endOf(id, target),
  };
  rig.store = new AlertStore({ clock, state, config: () => rig.config });
  return rig;
}
