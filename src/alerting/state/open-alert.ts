import { adviceFor, type TunedCheck } from "../../checks/check.js";
import type { Cause, Severity } from "../../checks/result.js";
import type { Subject } from "../../checks/vector.js";
import { fillSummary, formatValue } from "../../checks/wording.js";
import { describeCulprit, type Culprit } from "../../model/culprit.js";
import type { Labels } from "../../model/metric.js";
import { printable, quoted } from "../../model/remote-text.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";
import { TEAM } from "../../process/owners.js";
import { sameConfig } from "../../schema/compare.js";
import { alertId, type Alert } from "./alert.js";

/**
 * The identity and labels of the target that an alert belongs to. They are saved with the alerts, so they are known
 * even while discovery does not list the target.
 */
export interface AlertPlace {
  /** The key of the target, such as `rabbitmq/mq-1`. */
  readonly key: string;
  readonly kind: string;
  /** The labels that all the target's series have, except `broker.role`. */
  labels: Labels;
  /** The name or id of the cluster that the target was last known to be in. */
  cluster: string | undefined;
}

const MAX_RELATED = 10;
const MAX_CULPRITS = 5;
const LONGEST_NAME = 200;
const NONE: readonly never[] = [];

/** The state of one alert, from the first evaluation that finds its condition true until it ends. */
export class OpenAlert implements Alert {
  state: Alert["state"] = "pending";
  /**
   * The value from the last evaluation that found the condition true. `remark` is the text that this evaluation
   * appended to the summary.
   */
  value = NaN;
  remark = "";
  /** The team that owns the alert's queue or exchange, or an empty string. */
  team = "";
  /** When the condition was last true, by the wall clock and by the monotonic clock. */
  lastSeenMs = NaN;
  lastSeenAt = NaN;
  /** The endpoints and configuration keys that provided the check's metrics when the condition was last true. */
  inputs: readonly string[] = NONE;
  /** Why the alert's condition cannot be evaluated at present. `undefined` while it can be. */
  cause: Cause | undefined;
  /**
   * The number of evaluations in a row in which the alert's queue or other object was missing from the broker's
   * complete list.
   */
  missingRounds = 0;
  /** The alert's node does not report its queue at present, so the alert rests on what another node finds. */
  isQueueAway = false;
  /** The sequence number of the last evaluation that found the condition true. */
  round = -1;
  isListed = false;
  inhibitedBy: string | undefined;
  /**
   * After the inhibiting alert has ended, this alert stays inhibited until this monotonic time. Infinity while the
   * inhibiting alert fires.
   */
  inhibitedUntil = 0;
  /** The alerts that this alert inhibits. */
  inhibits: readonly OpenAlert[] = NONE;
  /** Sentences on the other alerts that were open when this one began. */
  openAtStart: readonly string[] = NONE;
  culprits: readonly Culprit[] = NONE;
  culpritsError: string | undefined;
  awaitsCulprits = false;
  incidentId: string | undefined;
  #id: string | undefined;
  #labels: Labels | undefined;

  /** @param trueSinceAt When the check's `for` started to count, on the monotonic clock. */
  constructor(
    public row: TunedCheck,
    readonly place: AlertPlace,
    public about: Subject,
    readonly startsAtMs: number,
    public trueSinceAt: number,
  ) {}

  get id(): string {
    return (this.#id ??= alertId(this));
  }

  get check(): string {
    return this.row.name;
  }

  get target(): string {
    return this.place.key;
  }

  get subject(): Labels {
    return this.about.labels;
  }

  get severity(): Severity {
    return this.row.severity;
  }

  get cluster(): string | undefined {
    return this.row.clusterWide ? this.place.cluster : undefined;
  }

  get unconfirmed(): string | undefined {
    return this.cause?.summary;
  }

  get rank(): number {
    return (this.row.condition.lowerIsWorse ? -this.value : this.value) || 0;
  }

  get labels(): Labels {
    return (this.#labels ??= this.#buildLabels());
  }

  get summary(): string {
    const { summary, unit, isCustom } = this.row;
    return printable(
      fillSummary(summary, isCustom ? this.labels : this.subject, formatValue(this.value, unit)) + this.remark,
    );
  }

  get advice(): string {
    return adviceFor(this.row, this.place.kind);
  }

  get related(): readonly string[] {
    const { inhibits, openAtStart } = this;
    const sentences = [...new Set(inhibits.slice(0, MAX_RELATED).map(({ check, summary }) => `${check}: ${summary}.`))];
    const more = inhibits.length - MAX_RELATED;
    return [...openAtStart, ...sentences, ...(more > 0 ? [`${more} more alerts have the same cause.`] : [])];
  }

  /**
   * Describes this alert in a sentence. If the broker stops while this alert is open, the `BrokerDown` alert lists the
   * sentence as a possible reason.
   */
  get asEarlierFault(): string {
    const [culprit] = this.culprits;
    const named = culprit ? ` Culprit: ${describeCulprit(culprit)}.` : "";
    return `${this.check} was ${this.state} just before: ${this.summary}.${named}`;
  }

  /**
   * Stores the clients that cause the alert. A client chooses its own name, so each text is shortened and made safe to
   * print.
   */
  setCulprits(culprits: readonly Culprit[]): void {
    const shown = (text: string): string => printable(quoted(text, LONGEST_NAME));
    const entryOf = ([key, value]: [string, unknown]): unknown[] => [
      key,
      typeof value === "string" ? shown(value) : value,
    ];
    this.culprits = culprits
      .slice(0, MAX_CULPRITS)
      .map((one) => Object.fromEntries(Object.entries(one).map(entryOf)) as Culprit);
    this.culpritsError = undefined;
  }

  /** Rebuilds the alert's labels after a reload. The `labels` object is replaced only if a label has changed. */
  refreshLabels(): void {
    if (!this.#labels) return;
    const labels = this.#buildLabels();
    if (!sameConfig(labels, this.#labels)) this.#labels = labels;
  }

  #buildLabels(): Labels {
    const { place, subject, team, check: alertname, severity } = this;
    const labels: Record<string, string> = {};
    for (const some of [place.labels, subject, { [TEAM]: team, alertname, severity }]) {
      for (const [key, value] of Object.entries(some)) if (value !== "") labels[prometheusLabelName(key)] = value;
    }
    return labels;
  }
}
