import { setTimeout as sleep } from "node:timers/promises";
import type { Clock } from "../../../runtime/clock.js";
import { toProblem, type Problem } from "../../../model/errors.js";
import type { Labels } from "../../../model/metric.js";
import type { QueueName } from "../../shared/queue-name.js";

/** How long to wait before asking the API again about a name that is still ambiguous. */
const RETRY_MS = 60_000;
/** How long a scrape waits for the management API's list of queue names. A later answer is used by the next scrape. */
const TIMEOUT_MS = 3000;

/** The queues that the management API listed at one moment. */
export class KnownQueues {
  readonly #byVhost = new Map<string, Set<string>>();

  constructor(readonly all: readonly QueueName[]) {
    for (const { vhost, name } of all) this.#byVhost.set(vhost, (this.#byVhost.get(vhost) ?? new Set()).add(name));
  }

  /** Whether the vhost and queue that the labels name exist. */
  has({ vhost, queue_vhost, queue }: Labels): boolean {
    const queues = this.#byVhost.get(vhost ?? queue_vhost ?? "");
    return queues !== undefined && (queue === undefined || queues.has(queue));
  }
}

/** Gets the true names of queues from the management API, when the metrics alone are ambiguous. */
export class TrueNames {
  /** Why the last request for the queue names failed, if it did. */
  problem: Problem | undefined;
  #askedAt = -Infinity;
  #listing: Promise<KnownQueues | undefined> | undefined;

  constructor(
    private readonly list: () => Promise<QueueName[]>,
    private readonly clock: Clock,
  ) {}

  /**
   * Lists the broker's queues. Returns `undefined` if the last request was too recent, or if the management API is slow
   * or has failed. `hasNewDoubt` says that a new ambiguous name has appeared, which skips the wait between requests.
   */
  async get(hasNewDoubt: boolean): Promise<KnownQueues | undefined> {
    const isDue = this.clock.monotonic() - this.#askedAt >= RETRY_MS || (hasNewDoubt && !this.problem);
    if (!this.#listing && !isDue) return undefined;
    const listing = (this.#listing ??= this.#ask());
    const known = await Promise.race([listing, sleep(TIMEOUT_MS, "late" as const, { ref: false })]);
    if (known === "late") return undefined;
    if (this.#listing === listing) this.#listing = undefined;
    return known;
  }

  async #ask(): Promise<KnownQueues | undefined> {
    try {
      const known = new KnownQueues(await this.list());
      this.problem = undefined;
      return known;
    } catch (error) {
      const { message, hint } = toProblem(error);
      this.problem = {
        code: "NAMES_UNRESOLVED",
        message: `the true queue names could not be listed: ${message}`,
        hint,
      };
      return undefined;
    } finally {
      this.#askedAt = this.clock.monotonic();
    }
  }
}
