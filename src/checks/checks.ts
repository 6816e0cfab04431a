import type { Clock } from "../runtime/clock.js";
import { derived } from "../catalog/checks.js";
import { broker } from "../catalog/broker.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { Endpoint, Source } from "../sources/source.js";
import type { Collection } from "../store/collection.js";
import type { Role } from "../model/metric.js";
import type { Resource } from "../store/resource.js";
import { Alert } from "./alert.js";
import { tune, type Check } from "./check.js";
import type { ChecksConfig } from "./config.js";
import { QueueWatch } from "./queue-watch.js";
import type { CheckResult } from "./result.js";
import { allChecks } from "./table.js";
import { View, type Reading } from "./view.js";
import { fillSummary, formatCount } from "./wording.js";

export interface ChecksOptions {
  /** A broker's type, `scrape`, `host` or `gateway`. */
  kind: string;
  resource: Resource;
  clock: Clock;
  broker: BrokerConfig | undefined;
  /** Read at each evaluation, since a reload may change it. */
  config: () => ChecksConfig;
}

/** A change of role ends every series, and a slow endpoint may take this many rounds to bring its own back. */
const ROLE_CHANGE_ROUNDS = 3;

/** Judges one resource by the table of checks, each round, from what its other sources have committed. */
export class Checks implements Source {
  readonly endpoints: readonly Endpoint[];
  readonly #table: readonly Check[];
  readonly #memory = new Map<Reading, unknown>();
  readonly #queues = new QueueWatch();
  #alerts: readonly Alert[] = [];
  #config: ChecksConfig | undefined;
  #role: Role = "unknown";
  #roundsInRole = 0;

  constructor(private readonly options: ChecksOptions) {
    this.#table = allChecks.filter(({ kinds }) => kinds.some((kind) => kind === options.kind));
    const endpoint = { name: "checks", derived: true, collect: (out: Collection) => this.#evaluate(out) };
    this.endpoints = this.#table.length > 0 ? [endpoint] : [];
  }

  /** In the order of the table. */
  results(): CheckResult[] {
    return this.#alerts.flatMap((alert) =>
      alert.results(alert.check.namesGrowingQueue && alert.subjects.length > 0 ? this.#growingQueue() : ""),
    );
  }

  #evaluate(out: Collection): void {
    const { resource, clock } = this.options;
    const now = { monotonicMs: clock.monotonic(), wallMs: clock.now() };
    this.#followConfig();
    this.#roundsInRole = resource.role === this.#role ? this.#roundsInRole + 1 : 0;
    this.#role = resource.role;
    const view = new View(resource, now.monotonicMs, this.#roundsInRole === 0, this.#memory);

    for (const alert of this.#alerts) {
      const { condition, exceptRoles, optional } = alert.check;
      const verdict = condition.judge(view, alert.subjects);
      const lacksInput = "lacks" in verdict && verdict.lacks === "input";
      const isExcepted = exceptRoles?.includes(resource.role) ?? false;
      const awaitsInput = lacksInput && !isExcepted && this.#roundsInRole < ROLE_CHANGE_ROUNDS;
      if (!awaitsInput || alert.subjects.length === 0) {
        alert.take(verdict, now);
        alert.applies = !(lacksInput && (isExcepted || optional));
      }
      if (alert.applies) report(alert, out);
    }
    if (this.options.broker) this.#queues.update(view, out);
  }

  /** A check that a reload tunes keeps its timers. */
  #followConfig(): void {
    const config = this.options.config();
    if (config === this.#config) return;
    this.#config = config;
    this.#alerts = tune(this.#table, config).map((check) => {
      const alert = this.#alerts.find((known) => known.check.name === check.name) ?? new Alert(check);
      alert.check = check;
      return alert;
    });
  }

  #growingQueue(): string {
    const queue = this.#queues.fastestGrowing;
    if (!queue) return "";
    const pace = formatCount(queue.perSecond * 60);
    return fillSummary("; queue {queue}[ ({queue_type})] in vhost {vhost} gains {value} a minute", queue.labels, pace);
  }
}

function report({ check: { name: alert, severity }, firing, lacks }: Alert, out: Collection): void {
  if (lacks) return out.add(derived.alertUnjudged, 1, { alert, severity });
  out.add(broker.alert, Number(firing.length > 0), { alert, severity });
  for (const labels of firing) {
    if (Object.keys(labels).length > 0) out.add(derived.alertSubject, 1, { ...labels, alert, severity });
  }
}
