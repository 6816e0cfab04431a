/** Converts a configuration file of Prometheus or vmagent to one for the gateway. It makes no request. */
import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { globMatcher } from "../model/patterns.js";
import { scrapeRelabel, targetRelabel } from "../process/relabel/config.js";
import { asBrokers, brokerTypeOf } from "./brokers.js";
import { asScrapes, LIMIT_ADVICE, readJob, TUNING_KEYS, type Entries } from "./job.js";
import { toYaml, type Settings } from "./output.js";
import { exportersOf, externalLabelRules } from "./remote-write.js";
import { rulesOf } from "./rules.js";
import { Section, type Omission } from "./section.js";

export interface Conversion {
  readonly yaml: string;
  /** The settings that could not be carried over. */
  readonly omissions: readonly Omission[];
  /** Advice for the user that, unlike `omissions`, is not about a setting that was lost. */
  readonly notes: readonly string[];
}

const STAYS = "the gateway neither stores nor queries series: keep this in the server that receives them";
const ADVICE = {
  rule_files: STAYS,
  alerting: STAYS,
  remote_read: STAYS,
  storage: STAYS,
  otlp: "add an entry under receivers",
};

/** @param useBrokers Convert RabbitMQ and LavinMQ jobs to `brokers`. Otherwise they stay scrapes, with the same series. */
export function convertFile(file: string, useBrokers: boolean): Conversion {
  const omissions: Omission[] = [];
  const root = Section.ofFile(file, omissions, "scrape_configs");
  const global = root.section("global");
  const defaults = {
    interval: global.duration("scrape_interval", "interval") ?? "1m",
    timeout: global.duration("scrape_timeout", "deadline"),
    // Only vmagent has rules under `global`.
    targetRules: rulesOf(global.sections("relabel_configs"), targetRelabel),
    metricRules: rulesOf(global.sections("metric_relabel_configs"), scrapeRelabel),
  };
  const externalLabels = externalLabelRules(global);
  global.ignore("evaluation_interval", "rule_query_offset", "query_log_file", ...TUNING_KEYS);
  global.finish(LIMIT_ADVICE);

  const jobSections = [...root.sections("scrape_configs"), ...includedJobs(root, omissions)];
  const jobs = jobSections.map((job) => readJob(job, defaults));
  const repeated = jobs.findIndex(({ name }, index) => jobs.findIndex((other) => other.name === name) < index);
  if (repeated >= 0) jobSections[repeated]!.refuse("job_name", "another job has this name too");
  const { exporters, rules } = exportersOf(root.sections("remote_write"));
  if (jobs.length + exporters.length === 0) root.refuse("scrape_configs", "is missing, so there is nothing to convert");
  root.ignore("runtime");
  root.finish(ADVICE);

  const brokerJobs = jobs.filter((job) => brokerTypeOf(job) !== undefined);
  const [takenUrls, takenIdentities] = [new Set<string>(), new Set<string>()];
  const brokerEntries = brokerJobs.map((job) => asBrokers(job, brokerTypeOf(job)!, takenUrls));
  const scrapeEntries = jobs
    .filter((job) => !useBrokers || !brokerJobs.includes(job))
    .map((job) => asScrapes(job, takenIdentities));
  const naming = brokerJobs.length > 0 ? "both" : undefined;
  let yaml = toYaml({
    interval: defaults.interval,
    host: false,
    naming: useBrokers ? naming : undefined,
    ...merged(useBrokers ? [...brokerEntries, ...scrapeEntries] : scrapeEntries),
    relabel: [...externalLabels, ...rules],
    exporters,
  });

  const notes =
    exporters.length === 0
      ? ["The file has no remote_write. Add an exporter, or scrape the gateway's /metrics with honor_labels: true."]
      : [];
  if (brokerJobs.length > 0) {
    const names = brokerJobs.map((job) => `${JSON.stringify(job.name)} (${brokerTypeOf(job)})`).join(", ");
    if (useBrokers)
      notes.push(
        `These jobs became brokers: ${names}. Their job, instance and up change; query broker_up in place of up. Check that their rules keep the broker_* series.`,
      );
    else {
      notes.push(
        `These jobs look like brokers: ${names}. They stay scrapes. Run convert with --brokers to get health checks for them.`,
      );
      yaml += `\n${commented(`${OFFER}\n\n${toYaml({ naming, ...merged(brokerEntries) })}`)}`;
    }
  }
  return {
    yaml,
    omissions: omissions.sort((a, b) => a.file.localeCompare(b.file) || (a.line ?? 0) - (b.line ?? 0)),
    notes,
  };
}

const OFFER = `Some jobs above look like RabbitMQ or LavinMQ. As brokers, they would also get health checks, roles and metrics for
each queue. \`brokerscope convert --brokers\` writes these entries in place of their scrapes:`;

function commented(text: string): string {
  return text.trimEnd().replace(/^/gm, "# ").replace(/ $/gm, "") + "\n";
}

function merged(entries: readonly Entries[]): Settings {
  const keys = ["brokers", "scrapes", "discovery"] as const;
  return Object.fromEntries(keys.map((key) => [key, entries.flatMap((each) => each[key] ?? [])]));
}

/** The jobs in the files that `scrape_config_files` names. */
function includedJobs(root: Section, omissions: Omission[]): Section[] {
  return root.texts("scrape_config_files").flatMap((written) => {
    const pattern = root.resolve(written);
    let names: string[] = [];
    try {
      names = readdirSync(dirname(pattern)).filter(globMatcher([basename(pattern)]));
    } catch {
      // A folder that cannot be read is reported below as "no file matches".
    }
    if (names.length === 0) root.omit("scrape_config_files", `no file matches ${pattern}`);
    return names.sort().flatMap((name) => {
      const included = Section.ofFile(join(dirname(pattern), name), omissions, "scrape_configs");
      const jobs = included.sections("scrape_configs");
      included.finish();
      return jobs;
    });
  });
}
