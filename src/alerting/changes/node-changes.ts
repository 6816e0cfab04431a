/** Finds the changes to a node itself: its role, its restarts and its version. */
import * as z from "zod";
import { broker as metrics } from "../../catalog/broker.js";
import type { Labels } from "../../model/metric.js";
import type { Clock } from "../../runtime/clock.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import { isAnswering } from "../../sources/shared/committed.js";
import { nodeLabelsOf, type BrokerView } from "./broker-view.js";
import type { TimelineEntry } from "./change.js";
import { isLeading, type Leadership } from "./leadership.js";

const DOCUMENT = "changes-node";
/**
 * Two start times of a broker process must differ by more than this to count as a restart. The gateway derives the
 * start time from the broker's uptime, so deriving it again for the same process can give a slightly different result.
 */
const START_TOLERANCE_MS = 2000;

const savedNode = z.object({
  role: z.string().optional(),
  startMs: z.number().optional(),
  version: z.string().optional(),
});

export class NodeChanges {
  readonly #known: z.output<typeof savedNode>;
  #readVersionForStartMs: number | undefined | null = null;

  constructor(
    private readonly broker: BrokerView,
    private readonly state: SavedState,
    private readonly leadership: Leadership,
    private readonly clock: Clock,
  ) {
    this.#known = state.load(DOCUMENT, savedNode) ?? {};
  }

  /**
   * Records whether the node has restarted or changed its role or version. While the node does not answer nothing is
   * recorded, and any difference is recorded when it answers again.
   */
  compare(record: (entry: TimelineEntry) => void): void {
    const { resource, config } = this.broker;
    const { role, starts } = resource;
    if (role === "unknown" || !isAnswering(resource)) return;
    const known = this.#known;
    const startMs = starts.process ?? known.startMs;
    if (role !== known.role || startMs !== known.startMs || startMs !== this.#readVersionForStartMs)
      this.#record(record, startMs);
    if (isLeading(role))
      this.leadership.note(config.type, this.broker.cluster, resource.commonLabels()["broker.node"]!);
  }

  #record(record: (entry: TimelineEntry) => void, startMs: number | undefined): void {
    const { resource, config, cluster } = this.broker;
    const known = this.#known;
    const { role } = resource;
    const labels = nodeLabelsOf(this.broker);
    const node = labels.broker_node!;
    const nowMs = this.clock.now();
    const add = (kind: TimelineEntry["kind"], timeMs: number, text: string, more: Labels = {}): void =>
      record({ timeMs, kind, change: "changed", labels: { ...labels, ...more }, text });

    const hasRestarted = Math.abs(startMs! - known.startMs!) > START_TOLERANCE_MS;
    const restartMs = hasRestarted ? Math.min(nowMs, startMs!) : nowMs;
    if (hasRestarted) add("restart", restartMs, `${node} restarted`);

    // The broker's version is looked up only here, after a restart or a role change, to avoid decoding labels at every
    // collection.
    const version = resource.samples(metrics.info)[0]?.labels["broker.version"] ?? known.version;
    this.#readVersionForStartMs = startMs;
    if (known.version !== undefined && version !== known.version)
      add("version", restartMs, `${node} changed from version ${known.version} to ${version}`, { version: version! });

    if (known.role !== undefined && role !== known.role) {
      const previous = isLeading(role) ? this.leadership.predecessorOf(config.type, cluster, node) : undefined;
      const since = `${new Date(nowMs).toISOString().slice(11, 19)} UTC`;
      const text = `${node} is ${role} since ${since}, ${previous ? `took over from ${previous}` : `was ${known.role}`}`;
      add("role", nowMs, text, { role, ...(previous && { previous_node: previous }) });
    }
    this.state.save(DOCUMENT, Object.assign(known, { role, startMs, version }));
  }
}
