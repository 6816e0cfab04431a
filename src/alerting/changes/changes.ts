import * as z from "zod";
import { toProblem } from "../../model/errors.js";
import { formatElapsed } from "../../model/format.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { SavedState, StateStore } from "../../runtime/state/saved-state.js";
import { version } from "../../runtime/version.js";
import { runYielding } from "../../runtime/yielding.js";
import { sourceFolder } from "../../sources/source.js";
import type { Resource } from "../../store/resource.js";
import type { Step } from "../incidents/incident.js";
import { digestOf } from "../notify/digest.js";
import type { PeerResource } from "../peers/report.js";
import type { BrokerView } from "./broker-view.js";
import type { TimelineEntry } from "./change.js";
import { ConsumerChanges } from "./consumer-changes.js";
import { isLeading, Leadership } from "./leadership.js";
import { concernsSubject, mergeTimelines } from "./merge.js";
import { NodeChanges } from "./node-changes.js";
import { Timeline } from "./timeline.js";
import { TopologyChanges, type Batch } from "./topology-changes.js";

/**
 * A notification mentions the broker changes, such as a removed binding, that happened within this time before the
 * alert started.
 */
const LOOKBACK_MS = 30 * 60_000;
const MAX_SENTENCES = 3;

const savedConfiguration = z.object({ version: z.string(), digests: z.record(z.string(), z.string()) });

export interface ChangesOptions {
  readonly state: StateStore;
  readonly clock: Clock;
  readonly log: Logger;
  readonly teamOf: (labels: Labels) => string | undefined;
}

interface Watch {
  readonly node: NodeChanges;
  readonly topology: TopologyChanges;
  readonly consumers: ConsumerChanges;
  isComparing: boolean;
}

/** Records what changes on the gateway's brokers and in its configuration. */
export class Changes {
  readonly timeline: Timeline;
  readonly #leadership: Leadership;
  readonly #state: SavedState;
  readonly #watches = new WeakMap<BrokerView, Watch>();
  #isClosed = false;
  #notedConfig: object | undefined;

  constructor(private readonly options: ChangesOptions) {
    this.#state = options.state.folder("changes");
    this.timeline = new Timeline(this.#state, options.clock);
    this.#leadership = new Leadership(this.#state);
  }

  /**
   * Records what has changed on a broker. Call it after each collection. The lists of queues, bindings and policies are
   * compared in the background, and the returned promise resolves when that is done.
   */
  observe(broker: BrokerView): Promise<void> | undefined {
    const { timeline } = this;
    const { key } = broker.resource;
    const watch = this.#watches.get(broker) ?? this.#watch(broker);
    const record = (batch: Batch): void => {
      timeline.addBatch(key, batch, this.options.teamOf);
      timeline.save();
    };
    watch.node.compare((entry) => {
      timeline.add(key, entry);
      timeline.save();
    });
    watch.consumers.compare(record);
    if (watch.isComparing || !watch.topology.isDue) return undefined;
    watch.isComparing = true;
    return runYielding(this.#untilClosed(watch.topology.compare(record)))
      .catch((error: unknown) => {
        const { code, message, hint } = toProblem(error);
        this.options.log.error({ code, hint, source: key }, `changes could not be recorded: ${message}`);
      })
      .finally(() => (watch.isComparing = false));
  }

  /**
   * Notes which of the brokers that other gateways watch are leaders, so that the record of a failover can name the
   * previous leader.
   */
  notePeerRoles(resources: readonly PeerResource[]): void {
    for (const { kind, node, cluster, clusterId, role, endpoints } of resources) {
      if (node !== undefined && kind !== "host" && isLeading(role) && endpoints[0]?.ok)
        this.#leadership.note(kind, cluster ?? clusterId, node);
    }
  }

  /** Records which top-level keys differ from the last configuration, which may be that of an earlier run. */
  noteConfiguration(config: object, gateway: Resource | undefined): void {
    if (!gateway || config === this.#notedConfig) return;
    this.#notedConfig = config;
    const [state, { clock }, { instance }] = [this.#state, this.options, gateway.identity];
    // A `Secret` has no enumerable fields, so passwords and tokens do not go into these hashes.
    const digests = Object.fromEntries(Object.entries(config).map(([key, value]) => [key, digestOf([value])]));
    const before = state.load("configuration", savedConfiguration);
    const add = (text: string): void =>
      this.timeline.add(instance, {
        timeMs: clock.now(),
        kind: "configuration",
        change: "changed",
        labels: { instance },
        text,
      });
    const changed = Object.keys({ ...before?.digests, ...digests }).filter(
      (key) => before?.digests[key] !== digests[key],
    );
    // Different versions of the gateway have different defaults, so after an upgrade only the version change is
    // recorded.
    if (before && before.version !== version)
      add(`The gateway on ${instance} changed from version ${before.version} to ${version}`);
    else if (before && changed.length > 0)
      add(`The configuration of the gateway on ${instance} changed: ${changed.join(", ")}`);
    this.timeline.save();
    state.save("configuration", { version, digests });
  }

  /**
   * The changes that concern an alert's queue, exchange or node, for the alert's incident record. The caller keeps
   * those from half an hour before the alert onwards. Role changes are left out, because the incident records them
   * itself.
   */
  incidentSteps(broker: BrokerView, subject: Labels): Step[] {
    return this.#concerning(broker, subject, 0)
      .filter(({ kind }) => kind !== "role")
      .map(({ timeMs, text }) => ({ timeMs, kind: "change", text }));
  }

  /**
   * Abandons the comparisons of queues, bindings and policies that are under way. The gateway repeats them from the
   * saved lists at its next start.
   */
  close(): void {
    this.#isClosed = true;
  }

  *#untilClosed(work: Generator<void, void>): Generator<void, void> {
    while (!this.#isClosed && !work.next().done) yield;
  }

  /**
   * The recorded changes that may explain an alert on a broker, newest first. `subject` holds the labels of the alert's
   * queue or exchange.
   */
  #concerning(broker: BrokerView, subject: Labels, fromMs: number, toMs = Infinity): TimelineEntry[] {
    const { resource, cluster } = broker;
    const found = this.timeline.all().filter((entry) => {
      const isHere =
        entry.observer === resource.key || (cluster !== undefined && entry.labels.broker_cluster === cluster);
      return (
        isHere && entry.timeMs >= fromMs && (entry.afterMs ?? entry.timeMs) <= toMs && concernsSubject(entry, subject)
      );
    });
    return mergeTimelines(found);
  }

  /** For a notification: sentences such as "The binding from orders to queue billing was removed 3 min before". */
  sentencesBefore(broker: BrokerView, subject: Labels, startMs: number): string[] {
    const all = this.#concerning(broker, subject, startMs - LOOKBACK_MS, startMs);
    // Changes in the number of consumers go last, because a changed binding or policy is more likely to explain the
    // alert.
    const ranked = all.toSorted((a, b) => Number(a.kind === "consumers") - Number(b.kind === "consumers"));
    return ranked.slice(0, MAX_SENTENCES).map(({ text, timeMs }) => {
      const when = startMs - timeMs >= 1000 ? `${formatElapsed(startMs - timeMs)} before` : "at about the same time";
      return / (?:added|removed|declared|deleted|restarted)$/.test(text) ? `${text} ${when}` : `${text} (${when})`;
    });
  }

  #watch(broker: BrokerView): Watch {
    const { clock } = this.options;
    const state = this.options.state.folder(sourceFolder(broker.resource.key));
    const watch = {
      node: new NodeChanges(broker, state, this.#leadership, clock),
      topology: new TopologyChanges(broker, state),
      consumers: new ConsumerChanges(broker, clock),
      isComparing: false,
    };
    this.#watches.set(broker, watch);
    return watch;
  }
}
