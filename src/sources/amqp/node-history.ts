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
  /** When the node was last seen following, unless it has served since. */
  followedMs: z.number().optional(),
  serviceMs: z.number().optional(),
  restarts: z.number().default(0),
});

/** What is remembered of a node from reply to reply, and across restarts of the gateway. */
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

  /** How many of its processes have been seen to end. */
  get restarts(): number {
    return this.#known.restarts;
  }

  /**
   * Whether only the wall clock could show a restart in this reply: it is the gateway's first, and the process is no
   * younger than the one that was saved. Ask before `observe`.
   */
  dependsOnWallClock({ uptimeSeconds = -1 }: NodeInfo): boolean {
    return !this.#hasObserved && uptimeSeconds * 1000 >= (this.#known.process?.uptimeMs ?? Infinity);
  }

  /**
   * Takes note of a reply, and returns when the node's counters were zero.
   * @param isAnother The reply is from another process, whatever its uptime.
   */
  observe({ serving, clustered, uptimeSeconds }: NodeInfo, isAnother: boolean): StartTimes {
    this.#hasObserved = true;
    if (isAnother) this.#process.forget();
    const before = this.#known;
    const known: typeof before = { clustered: before.clustered || clustered, restarts: before.restarts };
    if (!serving) {
      // A follower tells no uptime, and a leader becomes one only by a restart.
      this.#process.forget();
      known.followedMs = this.clock.now();
    } else {
      const processMs = uptimeSeconds === undefined ? before.process?.startMs : this.#process.observe(uptimeSeconds);
      known.process = this.#process.toSave;
      // The promotion came after the last look at the follower, and the counters were zero until then.
      if (before.followedMs !== undefined) known.serviceMs = Math.max(before.followedMs + 1, processMs ?? 0);
      else known.serviceMs = processMs === before.process?.startMs ? before.serviceMs : processMs;
    }
    if (before.process && before.process.startMs !== known.process?.startMs && !this.#process.isInDoubt)
      known.restarts++;
    this.state.save(DOCUMENT, (this.#known = known));
    return { process: known.process?.startMs, service: known.serviceMs };
  }
}
