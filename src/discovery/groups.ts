import * as z from "zod";
import { GatewayError } from "../model/errors.js";
import type { Labels } from "../model/metric.js";
import { quoted } from "../model/remote-text.js";
import { formatPath } from "../schema/faults.js";
import type { DiscoveredTarget } from "./kind.js";

/**
 * As in Prometheus, null in a target list stands for an empty list or an absent label. A generated file, such as one
 * from a Jinja template, often contains null where there are no hosts.
 */
const labelValue = z.union([z.string(), z.number(), z.boolean(), z.null()]).transform((value) => String(value ?? ""));
const group = z.strictObject({
  targets: z.array(z.string().nullable()).nullish(),
  labels: z.record(z.string(), labelValue).nullish(),
});

/**
 * Reads the list of target groups that Prometheus's `file_sd` and `http_sd` share.
 * @param meta The `__meta_*` labels that say where the list came from.
 */
export function targetsOfGroups(list: unknown, where: string, meta: Labels): DiscoveredTarget[] {
  const groups = parsed(z.array(group), list ?? [], where, 'a list of {"targets": ["host:port"], "labels": {}}');
  return groups.flatMap(({ targets, labels }) =>
    (targets ?? []).flatMap((address) => (address === null ? [] : { address, labels: { ...labels, ...meta } })),
  );
}

export function parsed<Value>(schema: z.ZodType<Value>, value: unknown, where: string, expected: string): Value {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [{ path, message }] = error.issues as [z.core.$ZodIssue];
  throw unreadableList(`${where} is not ${expected}: ${quoted(`${formatPath(path)} ${message}`)}`);
}

export function unreadableList(message: string): GatewayError {
  return new GatewayError("TARGETS_UNREADABLE", {
    message,
    hint: "correct the list, or the path or url under discovery",
  });
}
