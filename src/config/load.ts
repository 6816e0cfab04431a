import type { z } from "zod";
import { builtInKinds, type Kinds } from "./kinds.js";
import { normalize, type Origin } from "./load/normalize.js";
import { crossCheck, type ValidParts } from "./load/cross-checks.js";
import { WithVariables } from "./environment.js";
import { invalidConfig, startsWith, type Fault } from "../schema/faults.js";
import { faultsOf, issueMessage } from "./load/issues.js";
import { schema as builtInSchema, schemaOf, type Config } from "./schema.js";
import { isMap } from "../schema/key-spec.js";
import { ownShare } from "./shard.js";
import { YamlFile } from "./load/yaml-file.js";

type Schema = typeof builtInSchema;

/**
 * Validates a configuration given as an object. Expands `${…}` references to variables and files, but ignores the
 * `OTEL_*` variables.
 */
export function parseConfig(value: unknown, kinds = builtInKinds): Config {
  const { config, faults } = check(kinds, value, { directory: "." });
  if (!config) throw invalidConfig(faults);
  return config;
}

/**
 * Reads a configuration file, or gives the defaults if `file` is undefined. Throws a GatewayError that lists every
 * error in the configuration.
 */
export function loadConfig(file: string | undefined): Config {
  const yaml = file === undefined ? undefined : new YamlFile(file);
  const written = new WithVariables(withServerVariables(yaml?.value ?? {}));
  const { config, faults } = check(builtInKinds, written.value, {
    directory: yaml?.directory ?? ".",
    isLiteral: (path) => written.variableAt(path) !== undefined,
    quotingErrorAt: (path) => yaml?.quotingErrorAt(path),
  });
  const all = [...(yaml?.faults ?? []), ...written.faults, ...faults];
  if (config && all.length === 0) return config;
  throw invalidConfig(
    all.map((fault) => ({ line: yaml?.lineOf(fault.path), variable: written.variableAt(fault.path), ...fault })),
    file,
  );
}

/**
 * Sets `server.listen` and `server.token` from BROKERSCOPE_LISTEN and BROKERSCOPE_TOKEN, unless the configuration file
 * sets them.
 */
function withServerVariables(written: unknown): unknown {
  const defaults = Object.entries({ listen: "BROKERSCOPE_LISTEN", token: "BROKERSCOPE_TOKEN" })
    .filter(([, name]) => process.env[name])
    .map(([key, name]) => [key, `\${${name}}`] as const);
  if (defaults.length === 0 || !isMap(written)) return written;
  const server = written.server ?? {};
  return isMap(server) ? { ...written, server: { ...Object.fromEntries(defaults), ...server } } : written;
}

function check(kinds: Kinds, written: unknown, origin: Origin): { config?: Config; faults: Fault[] } {
  const schema = kinds === builtInKinds ? builtInSchema : schemaOf(kinds);
  const { value, faults: early } = normalize(schema, written, origin);
  // The configuration is parsed once, so zod's compiled parser would cost more time than it saves.
  const { data, error } = schema.safeParse(value, { error: issueMessage, jitless: true });
  // `normalize` reports invalid values and removes them. The schema then reports the same keys as missing, so those
  // second errors are dropped.
  const isNew = ({ path }: Fault): boolean => !early.some((fault) => startsWith(fault.path, path));
  const later = [...faultsOf(error?.issues ?? []), ...crossCheck(validParts(schema, value, data, early), kinds)];
  const faults = [...early, ...later.filter(isNew)];
  return data && faults.length === 0 ? { config: ownShare(data), faults } : { faults };
}

function validParts(schema: Schema, value: unknown, whole: Config | undefined, early: readonly Fault[]): ValidParts {
  if (whole && early.length === 0) return whole;
  const { brokers, scrapes, receivers, host, server, exporters } = isMap(value)
    ? value
    : ({} as Record<string, unknown>);
  const each = <T>(item: z.ZodType<T>, list: unknown): (T | undefined)[] =>
    Array.isArray(list) ? list.map((entry) => item.safeParse(entry).data) : [];
  return {
    brokers: each(schema.shape.brokers.unwrap().element, brokers),
    scrapes: each(schema.shape.scrapes.unwrap().element, scrapes),
    receivers: each(schema.shape.receivers.unwrap().element, receivers),
    exporters: schema.shape.exporters.safeParse(exporters).data,
    host: schema.shape.host.safeParse(host).data,
    server: early.some(({ path }) => path[0] === "server") ? undefined : schema.shape.server.safeParse(server).data,
  };
}
