/**
 * Implements `once --explain NAME`, which shows where a metric came from, and what each relabel rule did to its series.
 */
import { labelText } from "../server/exposition/label-text.js";
import type { Target } from "../gateway/target.js";
import { GatewayError } from "../model/errors.js";
import { formatNumber } from "../model/series-names.js";
import { TEAM } from "../process/owners.js";
import { shownAs, Shaping, type Series } from "../process/shaping.js";
import { nearest } from "../schema/faults.js";
import type { Run } from "../store/listing.js";
import { PointReader } from "../formats/points.js";
import type { SeriesTable } from "../store/series-table.js";

/** How many series of a metric are listed for each combination of rules that changed them. */
const MAX_SHOWN = 20;

interface Traced {
  readonly before: Series;
  readonly value: number;
  readonly team: string | undefined;
  /** What each rule did to the series, up to the rule that dropped it. An empty text means no change. */
  readonly effects: string[];
  /** The series as `/metrics` shows it; `undefined` if it was dropped, and empty if the rules removed its name. */
  readonly after: string | undefined;
  readonly afterName: string | undefined;
}

/**
 * Explains the metric with this name: its OTLP name, its name on `/metrics` before or after the rules, or the broker's
 * name.
 */
export function explain(targets: readonly Target[], name: string): string[] {
  const known = new Set<string>();
  const lines = targets.flatMap((target) => new Explanation(target).of(name, known));
  if (lines.length > 0) return lines;
  const near = known.size > 0 ? nearest(name, [...known]) : undefined;
  throw new GatewayError("UNKNOWN_METRIC", {
    message: `no source gave a metric named ${JSON.stringify(name)} in this collection`,
    hint: near?.isClose ? `did you mean ${near.choice}?` : "brokerscope once prints every metric",
  });
}

class Explanation {
  readonly #shaping: Shaping;

  constructor(private readonly target: Target) {
    const { shaping = { rules: [], owners: [] }, naming } = target.config;
    this.#shaping = new Shaping(shaping, naming);
  }

  /** @param known Receives every name that could have been asked for, to suggest one if `name` is not found. */
  of(name: string, known: Set<string>): string[] {
    const { resource } = this.target.runner;
    return resource.tables.flatMap((table) => {
      const points = new PointReader(table.points(table.live));
      return table.live.runs.flatMap((run) => {
        const { metric } = run.entry;
        if (metric.hidden) return [];
        const origins = (table.originsOf?.(metric) ?? []).filter((origin) => origin !== metric.name);
        const names = [this.#shaping.nameOf(metric), metric.name, ...origins];
        for (const own of names) known.add(own);
        const traced = this.#trace(table, points, run).filter(
          ({ before, afterName }) => names.includes(name) || afterName === name || shownAs(before).name === name,
        );
        if (traced.length === 0) return [];
        const endpoint = table.name ? `, endpoint ${table.name}` : "";
        return [
          `${names[0]} is a ${metric.kind === "updown" ? "gauge" : metric.kind}, named ${metric.name} in OTLP.`,
          `It comes from ${resource.key}${endpoint}${origins.length > 0 ? `, out of ${origins.join(", ")}` : ""}.`,
          ...this.#describeAll(traced, this.#outcomes(table)),
          "",
        ];
      });
    });
  }

  #trace(table: SeriesTable, points: PointReader, { entry: { metric }, from, to }: Run): Traced[] {
    const traced: Traced[] = [];
    for (let at = from; at < to; at++) {
      const part = points.part(at);
      if (part === "created") continue;
      const labels = { ...table.labelSets.labels(points.labelSet(at)), ...table.last!.commonLabels };
      const owned = this.#shaping.withOwner(labels);
      const effects: string[] = [];
      let seen: ReadonlyMap<string, string> | undefined;
      const shaped = this.#shaping.relabel({ metric, part, labels: owned }, (now) => {
        if (seen) effects.push(now ? changesOf(seen, now) : "drops it");
        seen = new Map(now);
      });
      const afterName = shaped && shownAs(shaped).name;
      traced.push({
        before: { metric, part, labels },
        value: points.value(at),
        team: owned === labels ? undefined : owned[TEAM],
        effects,
        after: shaped && (shaped.metric.name === "" ? "" : this.#text(shaped)),
        afterName,
      });
    }
    return traced;
  }

  /**
   * The values that are really exported from a table after relabelling, keyed by each series' name and labels as
   * `/metrics` prints them.
   */
  #outcomes(collected: SeriesTable): Map<string, number> {
    const table = this.target.runner.resource.shaper?.shapedOf(collected) ?? collected;
    const points = new PointReader(table.points(table.live));
    const values = new Map<string, number>();
    for (const { entry, from, to } of table.live.runs) {
      for (let at = from; at < to; at++) {
        const [part, own] = [points.part(at), table.labelSets.labels(points.labelSet(at))];
        const series = { metric: entry.metric, part, labels: { ...own, ...table.last!.commonLabels } };
        if (part !== "created") values.set(this.#text(series), points.value(at));
      }
    }
    return values;
  }

  #describeAll(traced: readonly Traced[], outcomes: ReadonlyMap<string, number>): string[] {
    const shown = new Map<string, number>();
    const lines = traced.flatMap((series) => {
      const changedBy = series.effects.map((effect) => Number(effect !== "")).join("");
      shown.set(changedBy, (shown.get(changedBy) ?? 0) + 1);
      return shown.get(changedBy)! > MAX_SHOWN ? [] : ["", ...this.#describe(series, outcomes)];
    });
    const omitted = [...shown.values()].reduce((sum, count) => sum + Math.max(0, count - MAX_SHOWN), 0);
    return omitted > 0 ? [...lines, "", `  The same rules act on ${omitted} more series.`] : lines;
  }

  #describe({ before, value, team, effects, after }: Traced, outcomes: ReadonlyMap<string, number>): string[] {
    const lines = [`  ${this.#text(before)} ${formatNumber(value)}`];
    if (team !== undefined) lines.push(`    owners: sets ${TEAM}=${JSON.stringify(team)}`);
    lines.push(...effects.map((effect, index) => `    ${this.#ruleName(index)}: ${effect || "no change"}`));
    if (after === undefined || lines.length === 1) return lines;
    const exported = outcomes.get(after);
    if (after === "") lines.push("    dropped, since it has no name");
    else if (exported === undefined) lines.push(`    dropped: others become ${after} too, and they do not add up`);
    else {
      const how = Object.is(exported, value) ? "exported as" : "summed with others into";
      lines.push(`    ${how} ${after} ${formatNumber(exported)}`);
    }
    return lines;
  }

  #ruleName(index: number): string {
    const { broker, scrape } = this.target.config;
    const own = (broker ?? scrape)?.relabel.length ?? 0;
    const place = index < own ? `the ${broker ? "broker" : "scrape"}'s relabel[${index}]` : `relabel[${index - own}]`;
    return `${place} (${this.#shaping.config.rules[index]!.action})`;
  }

  #text(series: Series): string {
    const { name, labels, identity } = shownAs(series);
    const { naming } = this.target.config;
    const { job = naming.service, instance = naming.instance } = identity ?? {};
    const sorted = Object.entries({ ...labels, job, instance }).sort(([a], [b]) => (a < b ? -1 : 1));
    return `${name}{${labelText(Object.fromEntries(sorted)).slice(0, -1)}}`;
  }
}

function changesOf(before: ReadonlyMap<string, string>, after: ReadonlyMap<string, string>): string {
  const set = [...after].filter(([name, value]) => before.get(name) !== value);
  const removed = [...before.keys()].filter((name) => !after.has(name));
  return [
    ...set.map(([name, value]) => `sets ${name}=${JSON.stringify(value)}`),
    ...removed.map((name) => `removes ${name}`),
  ].join(", ");
}
