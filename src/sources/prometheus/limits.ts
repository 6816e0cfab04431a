import { GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import type { Limits } from "../../schema/limits.js";

export type TextLimits = Pick<Limits, "max_line_size" | "max_label_size" | "max_metric_names">;

export function tooManyNames({ max_metric_names }: TextLimits): GatewayError {
  return new GatewayError("TOO_MANY_NAMES", {
    message: `the reply has more than ${max_metric_names} metric names, or twice as many combinations of a name with a bucket bound, a scope or an honored job and instance, so it was dropped`,
    hint: "look for a value that the source puts into names, or raise limits.max_metric_names",
  });
}

export function labelsTooLarge({ max_label_size }: TextLimits): GatewayError {
  return new GatewayError("LABELS_TOO_LARGE", {
    message: `the different names, labels and help texts of the reply pass ${formatBytes(max_label_size)}, so it was dropped`,
    hint: "ask for fewer families or vhosts, or raise limits.max_label_size",
  });
}
