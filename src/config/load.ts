import type { z } from "zod";
import { builtInKinds, type Kinds } from "./kinds.js";
import { conform, type Origin } from "./load/conform.js";
import { crossCheck, type ValidParts } from "./load/cross-checks.js";
import { WithVariables } from "./environment.js";
import { invalidConfig, startsWith, type Fault } from "../schema/faults.js";
import { faultsOf, wording } from "./load/issues.js";
import { schema as builtInSchema, schemaOf, type Config } from "./schema.js";
import { isMap } from "../schema/key-spec.js";
import { ownShare } from "./shard.js";
import { YamlFile } from "./load/yaml-file.js";

type Schema = typeof builtInSchema;

/** Checks a configuration that is already a value. It resolves references, but reads no `OTEL_*` variable. */
export function parseConfig(value: unknown, kinds = builtInKinds): Config {
  const { config, faults } = check(kinds, value, { directory: "." });
  if (!config) throw invalidConfig(faults);
  return config;
}

/** Reads a configuration file; with none, the defaults. Throws a GatewayError whose message lists every fault. */
export function loadConfig(file: string | undefined): Config {
  const yaml = file === undefined ? undefined : new YamlFile(file);
  const written = new WithVariables(yaml?.value ?? {});
  const { config, faults } = check(builtInKinds, written.value, {
    directory: yaml?.directory ?? ".",
    isLiteral: (path) => written.variableAt(path) !== undefined,
    doubtAbout: (path) => yaml?.doubtAbout(path),
  });
  const all = [...(yaml?.faults ?? []), ...written.faults, ...faults];
  if (config && all.length === 0) return config;
  throw invalidConfig(
    all.map((fault) => ({ line: yaml?.lineOf(fault.path), variable: written.variableAt(fault.path), ...fault })),
    file,
  );
}

function check(kinds: Kinds, written: unknown, origin: Origin): { config?: Config; faults: Fault[] } {
  const schema = kinds === builtInKinds ? builtInSchema : schemaOf(kinds);
  const { value, faults: early } = conform(schema, written, origin);
  // One parse does not repay compiling a parser.
  const { data, error } = schema.safeParse(value, { error: wording, jitless: true });
  // A value that was left out for one fault must not be reported again as missing, in itself or in its section.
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
