/** Works out why a check cannot be evaluated, and words the reason, such as "needs the broker to answer". */
import { broker } from "../catalog/broker.js";
import { incomplete } from "../catalog/checks.js";
import { formatElapsed } from "../model/format.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Resource } from "../store/resource.js";
import type { CheckedKind, TunedCheck } from "./check.js";
import type { Cause } from "./result.js";
import type { CheckedTarget, EndpointState } from "./target.js";
import type { Unknown } from "./verdict.js";

const MAX_NAMED_ENDPOINTS = 3;

/** The key of the broker's configuration that provides a check's input, and whether the operator has set it. */
export function settingOf(
  { settings }: TunedCheck,
  { kind, broker }: CheckedTarget,
): { key: string; isSet: boolean } | undefined {
  const key = settings?.[kind as CheckedKind];
  return key ? { key, isSet: Boolean(broker?.[key as keyof typeof broker]) } : undefined;
}

/** The reason to show for a check that cannot be evaluated because the endpoints in `names` have not answered. */
export function endpointCause({ resource, endpoints }: CheckedTarget, names: readonly string[]): Cause {
  const silent = endpoints().filter(({ name, ok }) => names.includes(name) && !ok);
  if (silent.some(({ error }) => error?.code === "LOGIN_REFUSED"))
    return { lacks: "endpoint", summary: "needs a login that the broker accepts: the configured one is refused" };
  if (resource.value(broker.up) === 0) return { lacks: "broker", summary: "needs the broker to answer" };
  if (silent.length === 0) return { lacks: "history", summary: "needs a collection in the node's new role" };
  const listed = silent.slice(0, MAX_NAMED_ENDPOINTS).map(({ name }) => `\`${name}\``);
  if (silent.length > MAX_NAMED_ENDPOINTS) listed.push("another endpoint");
  return { lacks: "endpoint", summary: `needs an answer from ${listed.join(" or ")}` };
}

/**
 * Finds the records that `markIncomplete` has written to say that series are missing from one of these metrics or
 * endpoints.
 */
function marksOn(resource: Resource, metrics: ReadonlySet<Metric>, endpoints: readonly string[]): Labels[] {
  return resource.columns(incomplete).flatMap((column) => {
    const { table } = column;
    const concerns = (name: string | undefined): boolean =>
      name
        ? [...metrics].some((metric) => metric.name === name)
        : endpoints.includes(table.name) || [...metrics].some((metric) => table.hasMetric(metric));
    return Array.from({ length: column.length }, (_, at) => column.cachedLabels(at)).filter(({ metric }) =>
      concerns(metric),
    );
  });
}

/**
 * The reason that was passed to `markIncomplete` for series that are missing from these metrics or endpoints. With
 * `subject`, only a record about that queue or other object counts. Without it, only a record about a whole metric or
 * endpoint counts.
 */
export function incompleteCause(
  resource: Resource,
  metrics: ReadonlySet<Metric>,
  endpoints: readonly string[] = [],
  subject?: Labels,
): Cause | undefined {
  const mark = marksOn(resource, metrics, endpoints).find((labels) => {
    const about = Object.entries(labels).filter(([key]) => key !== "metric" && key !== "needs");
    return subject ? about.length > 0 && about.every(([key, value]) => subject[key] === value) : about.length === 0;
  });
  return mark && { lacks: "input", summary: `needs ${mark.needs}` };
}

export interface CauseQuery {
  readonly check: TunedCheck;
  readonly target: CheckedTarget;
  /** The result of `target.endpoints`. */
  readonly endpoints: readonly EndpointState[];
  readonly unknown: Unknown;
  /** The metrics that the condition reads. */
  readonly metrics: ReadonlySet<Metric>;
  readonly nowMs: number;
}

/**
 * Finds why a check cannot be evaluated. General reasons are tried before specific ones, since a dead broker, for
 * example, also makes every endpoint fail.
 */
export function causeOf({ check, target, endpoints: all, unknown, metrics, nowMs }: CauseQuery): Cause {
  const { resource } = target;
  const endpoints = all.filter(({ derived }) => !derived);
  const named = (some: readonly EndpointState[]): Cause =>
    endpointCause(
      target,
      some.map(({ name }) => name),
    );
  if (resource.value(broker.up) === 0) return named(endpoints.slice(0, 1));
  const suppliers = endpoints.filter(({ name }) => !isCurrent(resource, name) && hasSupplied(resource, name, metrics));
  if (unknown.lacks === "input" && suppliers.length > 0) return named(suppliers);

  if (check.isCustom && unknown.needs) return { lacks: "input", summary: `needs ${unknown.needs}` };
  const about = unknown.about ? ` (for ${unknown.about})` : "";
  if (unknown.lacks === "history") {
    const { waitMs, needs = waitMs ? `${formatElapsed(waitMs + 999)} more of history` : "more history" } = unknown;
    return { lacks: "history", summary: `needs ${needs}${about}`, readyAtMs: waitMs ? nowMs + waitMs : undefined };
  }
  const marked = incompleteCause(resource, metrics);
  if (marked) return marked;
  const setting = settingOf(check, target);
  const needs = `needs ${unknown.needs ?? check.needs}${about}`;
  if (setting && !setting.isSet)
    return { lacks: setting.key === "management" ? "management" : "input", summary: needs };

  // An endpoint that has never answered may be the one that provides the check's metrics, since its series are not
  // known yet.
  const untried = endpoints.filter(({ ok, lastSuccessMs }) => !ok && (setting || lastSuccessMs === undefined));
  if (untried.length > 0) {
    const cause = named(untried);
    const isList = cause.summary.includes("` or ") && setting?.key === "management";
    return isList ? { ...cause, summary: "needs an answer from the management API" } : cause;
  }
  if (unknown.needs) return { lacks: "input", summary: needs };
  if (check.perQueue && filtersQueues(target) && resource.columns(broker.queueDepth).length === 0)
    return { lacks: "input", summary: "needs a queue that the broker's `vhosts` and `queues` settings let through" };
  return { lacks: "input", summary: setting ? `needs a figure that \`${setting.key}\` has not given${about}` : needs };
}

/** Whether an endpoint's latest collection succeeded, and was made in the role that the node has now. */
export function isCurrent(resource: Resource, endpoint: string): boolean {
  const table = resource.tables.find(({ name }) => name === endpoint);
  if (!table?.last || table.failing) return false;
  return table.last.commonLabels["broker.role"] === resource.commonLabels()["broker.role"];
}

function hasSupplied({ tables }: Resource, endpoint: string, metrics: ReadonlySet<Metric>): boolean {
  return tables.some((table) => table.name === endpoint && [...metrics].some((metric) => table.hasMetric(metric)));
}

function filtersQueues({ broker }: CheckedTarget): boolean {
  const { include = ["*"], exclude = [] } = broker?.queues ?? {};
  return broker?.vhosts !== undefined || exclude.length > 0 || !include.includes("*");
}
