import * as z from "zod";
import { GatewayError } from "../model/errors.js";
import { quoted } from "../model/peer-text.js";
import { formatPath } from "../schema/faults.js";
import type { Target } from "./kind.js";

const labelValue = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const groups = z.array(
  z.strictObject({ targets: z.array(z.string()).nullish(), labels: z.record(z.string(), labelValue).nullish() }),
);

/** Reads the list of Prometheus's `file_sd` and `http_sd`. */
export function targetsOfGroups(list: unknown, where: string): Target[] {
  return parsed(groups, list, where, 'a list of {"targets": ["host:port"], "labels": {}}').flatMap(
    ({ targets, labels }) => (targets ?? []).map((address) => ({ address, labels: labels ?? {} })),
  );
}

export function parsed<Value>(schema: z.ZodType<Value>, value: unknown, where: string, expected: string): Value {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [{ path, message }] = error.issues as [z.core.$ZodIssue];
  throw unreadableList(`${where} is not ${expected}: ${quoted(`${formatPath(path)} ${message}`)}`);
}

export function unreadableList(message: string): GatewayError {
  return new GatewayError("TARGETS_UNREADABLE", { message, hint: "correct the list, or where discovery looks for it" });
}
