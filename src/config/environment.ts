/** The standard `OTEL_*` variables. An empty one counts as unset. */
import type { Problem } from "../model/errors.js";
import type { Labels } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { startsWith, type Fault, type Path } from "../schema/faults.js";
import { isMap } from "../schema/key-spec.js";

const PREFIX = "OTEL_EXPORTER_OTLP_";
const LOGS_ENDPOINT = `${PREFIX}LOGS_ENDPOINT`;
const ADDRESS_KEYS = ["endpoint", "metrics_url"];
const LIST_SYNTAX = "expected key=value pairs between commas, with any other comma or % percent-encoded";

interface Setting {
  /** The key of an exporter that it sets. */
  path: readonly [string] | readonly [string, string];
  /** After the prefix. The first that is set wins. */
  names: readonly string[];
  /** `undefined` for a malformed list. */
  read?(value: string): unknown;
}

const either = (name: string): string[] => [`METRICS_${name}`, name];

const SETTINGS: readonly Setting[] = [
  { path: ["endpoint"], names: ["ENDPOINT"] },
  { path: ["metrics_url"], names: ["METRICS_ENDPOINT"] },
  { path: ["logs_url"], names: ["LOGS_ENDPOINT"] },
  { path: ["protocol"], names: either("PROTOCOL") },
  { path: ["compression"], names: either("COMPRESSION") },
  { path: ["headers"], names: either("HEADERS"), read: readPairs },
  { path: ["timeout"], names: either("TIMEOUT"), read: (value) => (/^\d+$/.test(value) ? `${value}ms` : value) },
  { path: ["tls", "ca_file"], names: either("CERTIFICATE") },
  { path: ["tls", "cert_file"], names: either("CLIENT_CERTIFICATE") },
  { path: ["tls", "key_file"], names: either("CLIENT_KEY") },
  {
    path: ["temporality"],
    names: ["METRICS_TEMPORALITY_PREFERENCE"],
    // `lowmemory` keeps observed counters cumulative, and all of the gateway's are observed.
    read: (value) => value.replace(/^lowmemory$/i, "cumulative"),
  },
];

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

/** An exporter has one set of headers, so those meant for the metrics' backend would go with the logs too. */
function logsWouldLeakHeaders(): boolean {
  const originOf = (url = ""): string => (URL.canParse(url) ? new URL(url).origin : url);
  const logs = variable(LOGS_ENDPOINT);
  const metrics = variable(`${PREFIX}METRICS_ENDPOINT`) ?? variable(`${PREFIX}ENDPOINT`);
  return Boolean(logs && variable(`${PREFIX}METRICS_HEADERS`)) && originOf(logs) !== originOf(metrics);
}

/** `a=1,b=2`, percent-encoded. `undefined` if any of it is malformed. */
function readPairs(list: string): Record<string, string> | undefined {
  const written = list.split(",").filter((pair) => pair.trim() !== "");
  const pairs = written.map((pair) => /^([^=]+)=(.*)$/s.exec(pair.trim())?.slice(1));
  if (!pairs.every((pair) => pair !== undefined)) return undefined;
  try {
    return Object.fromEntries(
      pairs.map((pair) => pair.map((part) => decodeURIComponent(part.trim())) as [string, string]),
    );
  } catch {
    return undefined;
  }
}

/** A configuration as written, with what the variables add to its exporters. */
export class WithVariables {
  readonly value: unknown;
  readonly faults: Fault[] = [];
  readonly #given: { path: Path; name: string }[] = [];

  /** An exporter with an address of its own takes nothing, so that one backend's key never goes to another. */
  constructor(written: unknown) {
    this.value = written;
    if (!isMap(written)) return;
    const isOff =
      variable("OTEL_METRICS_EXPORTER")?.toLowerCase() === "none" ||
      variable("OTEL_SDK_DISABLED")?.toLowerCase() === "true";
    const points = !isOff && either("ENDPOINT").some((name) => variable(PREFIX + name));
    const exporters = written.exporters ?? (points ? [{ type: "otlp" }] : []);
    if (!Array.isArray(exporters)) return;
    this.value = {
      ...written,
      exporters: exporters.map((exporter: unknown, index) =>
        isMap(exporter) && !ADDRESS_KEYS.some((key) => key in exporter) ? this.#fill(exporter, index) : exporter,
      ),
    };
  }

  /** The variable that gave the value at a path. */
  variableAt(path: Path): string | undefined {
    return this.#given.find((given) => startsWith(path, given.path))?.name;
  }

  #fill(written: Record<string, unknown>, index: number): Record<string, unknown> {
    const exporter = structuredClone(written);
    for (const setting of SETTINGS) {
      const name = setting.names.map((suffix) => PREFIX + suffix).find(variable);
      if (name === undefined || (name === LOGS_ENDPOINT && logsWouldLeakHeaders())) continue;
      const section = setting.path.length > 1 ? (exporter[setting.path[0]] ??= {}) : exporter;
      const key = setting.path.at(-1)!;
      if (!isMap(section) || key in section) continue;
      const path = ["exporters", index, ...setting.path];
      this.#given.push({ path, name });
      section[key] = setting.read ? setting.read(variable(name)!) : variable(name);
      if (section[key] === undefined) this.faults.push({ path, message: LIST_SYNTAX });
    }
    return exporter;
  }
}

/**
 * `OTEL_RESOURCE_ATTRIBUTES`, but for those that the configured `labels` set. As the standard asks, a value that
 * cannot be read counts for nothing: `environmentWarnings` says so.
 */
export function resourceAttributes(labels: Labels = {}): Labels {
  const taken = new Set(Object.keys(labels).map(prometheusLabelName));
  const attributes = Object.entries(listedAttributes() ?? {});
  return Object.fromEntries(attributes.filter(([key]) => !taken.has(prometheusLabelName(key))));
}

function listedAttributes(): Labels | undefined {
  return readPairs(variable("OTEL_RESOURCE_ATTRIBUTES") ?? "");
}

/** The variables that are set but not used, and why. */
export function environmentWarnings(): Problem[] {
  const ignored = (name: string, hint: string): Problem[] => [
    { code: "VARIABLE_IGNORED", message: `${name} is ignored`, hint },
  ];
  const otherOrigin = "the metrics' headers would go to another origin with the logs: configure exporters in a file";
  return [
    ...(listedAttributes() ? [] : ignored("OTEL_RESOURCE_ATTRIBUTES", LIST_SYNTAX)),
    ...(logsWouldLeakHeaders() ? ignored(LOGS_ENDPOINT, otherOrigin) : []),
  ];
}
