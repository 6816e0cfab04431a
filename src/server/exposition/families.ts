import type { Run } from "../../store/listing.js";
import type { Metric } from "../../model/metric.js";
import { prometheusLabelName, prometheusName } from "../../model/prometheus-names.js";
import { typeOf } from "../../model/series-names.js";

export interface Member<Table> {
  readonly table: Table;
  readonly run: Run;
}

/** A metric family on `/metrics`: one `# TYPE` and `# HELP` line, and the series of that name from every target. */
export interface Family<Table> {
  readonly name: string;
  readonly type: string;
  readonly help: string;
  readonly members: Member<Table>[];
}

const names = new WeakMap<Metric, string>();

function nameOf(metric: Metric): string {
  if (!names.has(metric)) names.set(metric, prometheusName(metric));
  return names.get(metric)!;
}

/**
 * The `# TYPE` to print when two targets give the same metric name these types, or `undefined` if the types conflict.
 * An untyped series can be printed as a gauge.
 */
function commonType(a: string | undefined, b: string): string | undefined {
  if (a === b) return a;
  return [a, b].includes("gauge") && [a, b].includes("untyped") ? "gauge" : undefined;
}

/**
 * Groups the series of all targets by metric name. If a name has conflicting types, scraped series of that name get
 * their job as a prefix.
 */
export function groupFamilies<Table extends { job: string; runs: readonly Run[] }>(
  tables: readonly Table[],
): Family<Table>[] {
  const members = tables.flatMap((table) =>
    table.runs.filter((run) => !run.entry.metric.hidden).map((run) => ({ table, run })),
  );
  const types = new Map<string, string | undefined>();
  for (const { run } of members) {
    const name = nameOf(run.entry.metric);
    const type = typeOf(run.entry.metric);
    types.set(name, types.has(name) ? commonType(types.get(name), type) : type);
  }

  const families = new Map<string, Family<Table>>();
  for (const member of members) {
    const { metric } = member.run.entry;
    let name = nameOf(metric);
    const type = types.get(name) ?? typeOf(metric);
    if (types.get(name) === undefined && metric.prometheusType !== undefined)
      name = `${prometheusLabelName(member.table.job)}_${name}`;
    while ((families.get(name)?.type ?? type) !== type) name = `${name}_${type}`;
    if (!families.has(name)) families.set(name, { name, type, help: metric.help, members: [] });
    families.get(name)!.members.push(member);
  }
  return [...families.values()];
}
