import * as z from "zod";
import type { Clock } from "../../runtime/clock.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import type { StartTimes } from "../../model/metric.js";
import { uptimeReading, ProcessStart } from "../process-start.js";
import type { NodeInfo } from "./dialect.js";

const DOCUMENT = "node";
const saved = z.object({
  clustered: z.boolean(),
  process: uptimeReading.optional(),
  /** When the node was last seen as a follower. It is cleared when the node becomes the leader. */
  followedMs: z.number().optional(),
  serviceMs: z.number().optional(),
  restarts: z.number().default(0),
  /** The name by which the other nodes of the cluster know this node. */
  name: z.string().optional(),
});

/**
 * Remembers a node's start times, restarts and cluster membership from reply to reply, and across restarts of the
 * gateway.
 */
export class NodeHistory {
  readonly #process: ProcessStart;
  #known: z.output<typeof saved>;
  #hasObserved = false;

  constructor(
    private readonly state: SavedState,
    private readonly clock: Clock,
  ) {
    this.#known = state.load(DOCUMENT, saved) ?? { clustered: false, restarts: 0 };
    this.#process = new ProcessStart(clock, this.#known.process);
  }

  /** Whether the node has ever shown a sign of a cluster. */
  get clustered(): boolean {
    return this.#known.clustered;
  }

  /** The node's name in its cluster, from the latest scrape that included the name. */
  get name(): string | undefined {
    return this.#known.name;
  }

  /** The number of restarts of the broker that the gateway has seen. */
  get restarts(): number {
    return this.#known.restarts;
  }

  /**
   * Whether only the wall clock could reveal that the broker has restarted. That is so if this is the first scrape
   * since the gateway started, and the broker's uptime is not below the saved uptime. Call this before `observe`.
   */
  dependsOnWallClock({ uptimeSeconds = -1 }: NodeInfo): boolean {
    return !this.#hasObserved && uptimeSeconds * 1000 >= (this.#known.process?.uptimeMs ?? Infinity);
  }

  /**
   * Records a reply, and returns the times from which the node's counters count. `isAnother` says that the reply is
   * from a new process, whatever its uptime.
   */
  observe({ serving, clustered, uptimeSeconds, memberName }: NodeInfo, isAnother: boolean): StartTimes {
    this.#hasObserved = true;
    if (isAnother) this.#process.forget();
    const before = this.#known;
    const known: typeof before = {
      clustered: before.clustered || clustered,
      restarts: before.restarts,
      name: memberName ?? before.name,
    };
    if (!serving) {
      // A follower reports no uptime. A leader becomes a follower only by restarting, so its next uptime is that of a
      // new process.
      this.#process.forget();
      known.followedMs = this.clock.now();
    } else {
      const processMs = uptimeSeconds === undefined ? before.process?.startMs : this.#process.observe(uptimeSeconds);
      known.process = this.#process.toSave;
      // The node was promoted after it was last seen as a follower, and its counters were zero until then.
      if (before.followedMs !== undefined) known.serviceMs = Math.max(before.followedMs + 1, processMs ?? 0);
      else known.serviceMs = processMs === before.process?.startMs ? before.serviceMs : processMs;
    }
    if (before.process && before.process.startMs !== known.process?.startMs && !this.#process.isInDoubt)
      known.restarts++;
    this.state.save(DOCUMENT, (this.#known = known));
    return { process: known.process?.startMs, service: known.serviceMs };
  }
}
