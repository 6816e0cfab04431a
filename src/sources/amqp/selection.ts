import type { Problem } from "../../model/errors.js";
import type { AmqpConfig } from "./config.js";
import type { Labels } from "../../model/metric.js";
import type { Reply } from "../prometheus/reply.js";
import type { MetricsDialect } from "./dialect.js";
import { withhold } from "./lines.js";
import { QueueFilter } from "../shared/queue-filter.js";

const DEPTHS = "queue_coarse_metrics";
/** The families that print each queue under several metric names. */
const REPEATING = [DEPTHS, "queue_metrics"];

/**
 * The metric families, vhosts and queues that the configuration selects. The class also warns of configured names that
 * the broker has never reported.
 */
export class Selection {
  readonly families: readonly string[] | undefined;
  /** Empty if all vhosts are selected. */
  readonly vhosts: readonly string[];
  /**
   * Drops the series of vhosts and queues that are not selected. It is needed because the brokers ignore `vhost=` for
   * some families.
   */
  readonly filter: ((labels: Labels) => Labels | undefined) | undefined;
  readonly #queues: QueueFilter;
  readonly #silentVhosts: Set<string>;
  readonly #answeredFamilies = new Set<string>();

  constructor(
    { families, vhosts = [], queues }: AmqpConfig,
    private readonly dialect: MetricsDialect,
  ) {
    // A broker prints a family twice if the request names it twice.
    this.families = families && [...new Set(families)];
    const wanted = new Set(vhosts);
    this.vhosts = [...wanted];
    this.#queues = new QueueFilter(queues);
    this.#silentVhosts = new Set(wanted);
    if (wanted.size === 0 && queues.include.includes("*") && queues.exclude.length === 0) return;

    this.filter = (labels) => {
      const vhost = labels.vhost ?? labels.queue_vhost;
      if (vhost !== undefined && wanted.size > 0) {
        if (!wanted.has(vhost)) return undefined;
        this.#silentVhosts.delete(vhost);
      }
      return labels.queue === undefined || this.#queues.passes(labels.queue) ? labels : undefined;
    };
  }

  /**
   * Adds `queue_coarse_metrics` if the configured families would print each queue under only one metric. A queue name
   * that contains a line feed and looks like a sample can be detected only by comparing two metrics that print it.
   */
  withRepeatingFamily(families: readonly string[]): readonly string[] {
    const isAlone = families.includes("queue_consumer_count") && !families.some((name) => REPEATING.includes(name));
    return isAlone && this.families ? [...families, DEPTHS] : families;
  }

  /**
   * Removes queue depths and consumer counts that the `families` setting did not ask for. They appear when
   * `withRepeatingFamily` has added a family, or when an unescaped exchange name looks like such a sample.
   */
  dropUnasked(reply: Reply): void {
    const { families } = this;
    if (!families || families.some((name) => REPEATING.includes(name))) return;
    const unasked = [DEPTHS, "queue_consumer_count"].filter((name) => !families.includes(name));
    for (const name of reply.families.keys()) {
      if (unasked.some((family) => this.dialect.families.get(family)!.names.test(name))) withhold(reply, name);
    }
  }

  /**
   * Warns of configured families that have never appeared in a reply. Both brokers answer 200 to a family that they do
   * not have.
   */
  silentFamilies(reply: Reply, asked: readonly string[]): Problem[] {
    const { families: known, product } = this.dialect;
    if (!this.families) return [];
    const silent = asked.filter((family) => {
      if (this.#answeredFamilies.has(family)) return false;
      const isItsName = (name: string): boolean =>
        known.get(family)?.names.test(name) ??
        (name.includes("_detailed_") && !this.dialect.labelOrders(name) && !this.#isOfKnownFamily(name, asked));
      if (![...reply.families.keys()].some(isItsName)) return true;
      this.#answeredFamilies.add(family);
      return false;
    });
    if (silent.length === 0) return [];
    return [
      {
        code: "FAMILY_UNANSWERED",
        message: `${product} has never answered for the family ${listed(silent)}`,
        hint: `list one family per entry of \`families\`; depending on its version, ${product} has ${[...known.keys()].join(", ")}`,
      },
    ];
  }

  /** Warns of the vhosts and queue patterns that no series has matched. Call it after a reply has been written. */
  unmatched(): Problem[] {
    if (this.#silentVhosts.size === 0) return this.#queues.problems();
    return [
      ...this.#queues.problems(),
      {
        code: "VHOST_UNANSWERED",
        message: `no reply has had a series of the vhost ${listed([...this.#silentVhosts])}`,
        hint: "check the spelling in `vhosts`; this warning also appears if the vhost has no queue on this node",
      },
    ];
  }

  #isOfKnownFamily(name: string, asked: readonly string[]): boolean {
    return asked.some((family) => this.dialect.families.get(family)?.names.test(name));
  }
}

function listed(names: readonly string[]): string {
  return names.map((name) => JSON.stringify(name)).join(", ");
}
