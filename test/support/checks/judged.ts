import { buffer } from "node:stream/consumers";
import { AlertStore } from "../../../src/alerting/state/store.js";
import { parseConfig } from "../../../src/config/load.js";
import { Ledger } from "../../../src/ledger/ledger.js";
import { renderMetrics } from "../../../src/server/exposition/render.js";
import { Resource } from "../../../src/store/resource.js";
import { fakeClock } from "../../../tools/rig/basics.js";

export const MINUTE = 60_000;

/** Saved state in memory. `writes` counts the saves that change a document. */
export function memoryState(documents = new Map()) {
  const state = {
    documents,
    writes: 0,
    folder: (path) => ({
      load: (name, schema) => schema.safeParse(JSON.parse(documents.get(`${path}/${name}`) ?? "null")).data,
      save(name, data) {
        if (JSON.stringify(data) !== documents.get(`${path}/${name}`)) state.writes++;
        documents.set(`${path}/${name}`, JSON.stringify(data));
      },
    }),
    forget(path) {
      for (const key of documents.keys()) if (key.startsWith(`${path}/`)) documents.delete(key);
    },
  };
  return state;
}

/**
 * A real resource with its ledger and checks, whose series the test writes by hand. `checks` and `owners` are those
 * sections of a configuration, and `settings` are keys of the broker's entry.
 */
export function judged(
  kind,
  {
    checks = {},
    owners = [],
    state = memoryState(),
    endpoints = () => [],
    settings,
    node = "mq-1",
    clock = fakeClock(),
    publish = async () => {},
    earlier,
  } = {},
) {
  const isBroker = !["host", "gateway", "scrape"].includes(kind);
  const hasRole = kind !== "gateway";
  const resource = new Resource({
    identity: { service: kind, instance: node, attributes: { "host.name": node } },
    labels: { env: "test", ...(hasRole && { "broker.node": node }) },
    hasRole,
    maxSeries: Infinity,
    clock,
    publish,
  });
  const current = earlier?.current ?? {};
  current.config = parseConfig({ checks, owners });
  const broker = isBroker ? { type: kind, ...settings } : undefined;
  const store = earlier?.store ?? new AlertStore({ clock, state, config: () => current.config });
  const target = { kind, resource, broker, endpoints, intervalMs: 15_000, isDiscovered: false, details: () => ({}) };
  const ledger = broker && new Ledger({ resource, clock, intervalMs: 15_000, state: state.folder("source") });
  const all = () => store.results(resource.key);
  const source = {
    ...store.attach({ ...target, state: state.folder("source") }),
    results: all,
    holding: () => all().filter(({ sinceMs, fluctuates }) => sinceMs !== undefined && !fluctuates),
  };
  store.retain(new Set([resource.key]));
  const [input, output] = [resource.addTable("metrics"), resource.addTable("checks")];
  const ledgerOutput = resource.addTable("ledger");

  const commit = async (table, fill, role = resource.role) => {
    const collection = await resource.open(table);
    await fill(collection);
    await resource.transact(() => {
      resource.role = role;
      return { commit: [{ collection }] };
    });
    await resource.flush();
  };
  const feed = (series, role = "standalone") =>
    commit(input, (out) => series.forEach(([metric, value, labels]) => out.add(metric, value, labels)), role);
  async function evaluate() {
    if (ledger) await commit(ledgerOutput, (out) => ledger.endpoints[0].collect(out));
    await commit(output, (out) => source.endpoints[0].collect(out));
  }

  return {
    resource,
    clock,
    source,
    ledger,
    store,
    current,
    input,
    /** Builds the target anew, as a reload that adds an owner does. */
    reloaded() {
      ledger?.close();
      source.close();
      const changed = [...owners, { team: "new", queues: ["none"] }];
      return judged(kind, { checks, owners: changed, state, endpoints, settings, node, clock, earlier: this });
    },
    /** A second gateway that starts from the state that this one would leave behind if it were killed now. */
    killed() {
      const copy = { state: memoryState(new Map(state.documents)), clock: fakeClock(clock.now()) };
      return judged(kind, { checks, owners, endpoints, settings, node, ...copy });
    },
    commit,
    feed,
    evaluate,
    configure: (section) => void (current.config = parseConfig({ checks: section, owners })),
    /** Commits `[metric, value, labels]` rows under a role, evaluates the checks, and lets time pass. */
    async round(series, role, elapsedMs = MINUTE) {
      await feed(series, role);
      await evaluate();
      clock.advance(elapsedMs);
    },
    results: (alert) => source.results().filter((result) => result.alert === alert),
    /** The states of one check's results, such as `firing` or `firing,pending`; empty if it is not applied. */
    state(alert) {
      return [...new Set(this.results(alert).map(({ state }) => state))].join();
    },
    page: async () => String(await buffer(renderMetrics([resource]))),
  };
}
