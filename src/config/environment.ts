/** Applies the standard `OTEL_*` environment variables to the configuration. An empty variable counts as unset. */
import { schema as otlp } from "../exporters/otlp/config.js";
import type { Problem } from "../model/errors.js";
import type { Labels } from "../model/metric.js";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { startsWith, type Fault, type Path } from "../schema/faults.js";
import { isMap } from "../schema/key-spec.js";
import { deadline } from "../schema/values.js";

const PREFIX = "OTEL_EXPORTER_OTLP_";
const INTERVAL = "OTEL_METRIC_EXPORT_INTERVAL";
const MIN_INTERVAL_MS = 1000;
const ADDRESS_KEYS = ["endpoint", "metrics_url"];
const LIST_SYNTAX = "expected key=value pairs between commas, with any other comma or % percent-encoded";

type Signal = "METRICS" | "LOGS";

interface Setting {
  /** The exporter key that the variable sets. */
  path: readonly [string] | readonly [string, string];
  /** The variable's name without `OTEL_EXPORTER_OTLP_`. */
  name: string;
  /** Whether there are also `METRICS_` and `LOGS_` forms of the variable, which take precedence. */
  bySignal?: boolean;
  /** The values that the gateway understands. As OpenTelemetry specifies, any other is ignored with a warning. */
  valid?: { test(value: string): boolean; expected: string };
  /**
   * Converts the variable's text to the value of the exporter key. Returns `undefined` for a malformed list. `exporter`
   * holds the keys that have been set so far, such as `protocol`.
   */
  read?(value: string, exporter: Record<string, unknown>, signal: Signal): unknown;
}

const oneOf = (...choices: string[]): Setting["valid"] => ({
  test: (value) => choices.includes(value.toLowerCase()),
  expected: `expected one of ${choices.join(", ")}`,
});

/**
 * In OpenTelemetry, a timeout of 0 means no timeout. The gateway always needs one, so 0 becomes the longest timeout
 * that it accepts.
 */
function readTimeout(value: string): string {
  return /^0+$/.test(value) ? "24d" : /^\d+$/.test(value) ? `${value}ms` : value;
}

const SETTINGS: readonly Setting[] = [
  { path: ["protocol"], name: "PROTOCOL", bySignal: true, valid: oneOf(...otlp.shape.protocol.unwrap().options) },
  { path: ["endpoint"], name: "ENDPOINT", read: readEndpoint },
  { path: ["metrics_url"], name: "METRICS_ENDPOINT", read: readEndpoint },
  { path: ["logs_url"], name: "LOGS_ENDPOINT", read: (value, exporter) => readEndpoint(value, exporter, "LOGS") },
  {
    path: ["compression"],
    name: "COMPRESSION",
    bySignal: true,
    valid: oneOf(
      ...otlp.shape.compression.unwrap().options.filter((name) => otlp.shape.compression.safeParse(name).success),
    ),
  },
  { path: ["headers"], name: "HEADERS", bySignal: true, read: readPairs },
  {
    path: ["timeout"],
    name: "TIMEOUT",
    bySignal: true,
    valid: {
      test: (value) => deadline.safeParse(readTimeout(value)).success,
      expected: "expected a number of milliseconds",
    },
    read: readTimeout,
  },
  { path: ["tls", "ca_file"], name: "CERTIFICATE", bySignal: true },
  { path: ["tls", "cert_file"], name: "CLIENT_CERTIFICATE", bySignal: true },
  { path: ["tls", "key_file"], name: "CLIENT_KEY", bySignal: true },
  {
    path: ["temporality"],
    name: "METRICS_TEMPORALITY_PREFERENCE",
    valid: oneOf("cumulative", "delta", "lowmemory"),
    // In OpenTelemetry, `lowmemory` keeps asynchronous counters cumulative, and all of the gateway's counters are of that kind.
    read: (value) => value.replace(/^lowmemory$/i, "cumulative"),
  },
];

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

/** The name of the variable that gives a setting for metrics or logs. Variables with an invalid value are skipped. */
function nameFor(setting: Pick<Setting, "name" | "bySignal" | "valid">, signal: Signal): string | undefined {
  return namesOf(setting, signal).find((name) => variable(name) && (setting.valid?.test(variable(name)!) ?? true));
}

function namesOf({ name, bySignal }: Pick<Setting, "name" | "bySignal">, signal: Signal): string[] {
  return [...(bySignal ? [`${PREFIX}${signal}_${name}`] : []), PREFIX + name];
}

function isNone(signal: Signal): boolean {
  return variable(`OTEL_${signal}_EXPORTER`)?.toLowerCase() === "none";
}

/** A gRPC endpoint may omit its scheme. It then uses TLS, unless the `INSECURE` variable is true. */
function readEndpoint(value: string, { protocol }: Record<string, unknown>, signal: Signal): string {
  if (protocol !== "grpc" || value.includes("://")) return value;
  const name = nameFor({ name: "INSECURE", bySignal: true }, signal);
  return `${name && variable(name)!.toLowerCase() === "true" ? "http" : "https"}://${value}`;
}

/**
 * Whether log records need different settings from metrics, and so an exporter of their own. If only metrics have a
 * setting and logs go to the same server, the logs use that setting too.
 */
function logsDiffer(): boolean {
  const valueOf = (setting: Pick<Setting, "name" | "bySignal">, signal: Signal): string =>
    variable(nameFor(setting, signal) ?? "") ?? "";
  const originOf = (url: string): string => URL.parse(url)?.origin ?? url;
  const endpoint = { name: "ENDPOINT", bySignal: true };
  const logs = valueOf(endpoint, "LOGS");
  const elsewhere = logs !== "" && originOf(logs) !== originOf(valueOf(endpoint, "METRICS"));
  return SETTINGS.some(
    (setting) =>
      valueOf(setting, "LOGS") !== valueOf(setting, "METRICS") && (elsewhere || valueOf(setting, "LOGS") !== ""),
  );
}

/** `OTEL_METRIC_EXPORT_INTERVAL` in milliseconds. `undefined` if it is unset or is not a positive whole number. */
function exportInterval(): number | undefined {
  const value = variable(INTERVAL) ?? "";
  return /^[1-9]\d{0,8}$/.test(value) ? Math.max(MIN_INTERVAL_MS, Number(value)) : undefined;
}

/** Parses a percent-encoded list such as `a=1,b=2`. Returns `undefined` if any part is malformed. */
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

/** The configuration from the file, with the settings that the variables add to its exporters. */
export class WithVariables {
  readonly value: unknown;
  readonly faults: Fault[] = [];
  readonly #given: { path: Path; name: string }[] = [];

  /** An exporter with its own endpoint takes nothing from the variables, so one backend's key never goes to another. */
  constructor(written: unknown) {
    this.value = written;
    if (!isMap(written)) return;
    const isOff = isNone("METRICS") || variable("OTEL_SDK_DISABLED")?.toLowerCase() === "true";
    const points = !isOff && nameFor({ name: "ENDPOINT", bySignal: true }, "METRICS");
    const exporters = written.exporters ?? (points ? [{ type: "otlp" }] : []);
    if (!Array.isArray(exporters)) return;
    const forLogs: unknown[] = [];
    const filled = exporters.map((exporter: unknown, index) => {
      if (!isMap(exporter) || exporter.type !== "otlp" || ADDRESS_KEYS.some((key) => key in exporter)) return exporter;
      if ("signals" in exporter || !(isNone("LOGS") || logsDiffer())) return this.#fill(exporter, index, "METRICS");
      if (!isNone("LOGS")) {
        const name = `${typeof exporter.name === "string" ? exporter.name : `otlp${index > 0 ? `-${index + 1}` : ""}`}-logs`;
        forLogs.push(this.#fill({ ...exporter, name, signals: ["logs"] }, exporters.length + forLogs.length, "LOGS"));
      }
      return this.#fill({ ...exporter, signals: ["metrics"] }, index, "METRICS");
    });
    const intervalMs = exportInterval();
    this.value = { ...(intervalMs && { interval: `${intervalMs}ms` }), ...written, exporters: [...filled, ...forLogs] };
  }

  /** The variable that gave the value at a path. */
  variableAt(path: Path): string | undefined {
    return this.#given.find((given) => startsWith(path, given.path))?.name;
  }

  #fill(written: Record<string, unknown>, index: number, signal: Signal): Record<string, unknown> {
    const exporter = structuredClone(written);
    for (const setting of SETTINGS) {
      const name = nameFor(setting, signal);
      // If logs have their own exporter, the exporter for metrics must not be given the logs' URL, or the credentials
      // for the metrics backend would be sent there.
      if (name === undefined || (setting.name === "LOGS_ENDPOINT" && signal === "METRICS" && logsDiffer())) continue;
      const section = setting.path.length > 1 ? (exporter[setting.path[0]] ??= {}) : exporter;
      const key = setting.path.at(-1)!;
      if (!isMap(section) || key in section) continue;
      const path = ["exporters", index, ...setting.path];
      this.#given.push({ path, name });
      section[key] = setting.read ? setting.read(variable(name)!, exporter, signal) : variable(name);
      if (section[key] === undefined) this.faults.push({ path, message: LIST_SYNTAX });
    }
    return exporter;
  }
}

/**
 * The attributes in `OTEL_RESOURCE_ATTRIBUTES`, without those that `labels` also sets. As OpenTelemetry specifies, a
 * malformed variable is ignored as a whole. `environmentWarnings` reports that.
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
  const invalid = SETTINGS.flatMap(({ valid, ...setting }) =>
    [...new Set([...namesOf(setting, "METRICS"), ...namesOf(setting, "LOGS")])].flatMap((name) =>
      valid && variable(name) && !valid.test(variable(name)!) ? ignored(name, valid.expected) : [],
    ),
  );
  return [
    ...invalid,
    ...(listedAttributes() ? [] : ignored("OTEL_RESOURCE_ATTRIBUTES", LIST_SYNTAX)),
    ...(variable(INTERVAL) && !exportInterval() ? ignored(INTERVAL, "expected a whole number of milliseconds") : []),
  ];
}
