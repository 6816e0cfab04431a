import * as z from "zod";
import { count, size } from "./values.js";

/** The buffers that replies are read in grow with the longest line. */
const MAX_LINE_BYTES = 16 << 20;
/** A table finds its texts by 31-bit offsets, and may hold those of two replies and some that have vanished. */
const MAX_LABEL_BYTES = 768 << 20;

export const limits = z.strictObject({
  max_body_size: size
    .refine((bytes) => bytes > 0, "must be more than 0")
    .prefault("512MiB")
    .describe("The largest reply or push, once decompressed."),
  max_series: count.min(1).default(5_000_000).describe("The most series of one source."),
  max_metric_names: count.min(1).default(100_000).describe("The most metric names in one reply or push."),
  max_label_size: size
    .refine((bytes) => bytes > 0 && bytes <= MAX_LABEL_BYTES, "must be more than 0, and 768MiB at most")
    .prefault("128MiB")
    .describe("The most names, labels and help texts in one reply or push. A text that comes again counts once."),
  max_line_size: size
    .refine((bytes) => bytes > 0 && bytes <= MAX_LINE_BYTES, "must be more than 0, and 16MiB at most")
    .prefault("64KiB")
    .describe("The longest line."),
});

export type Limits = z.output<typeof limits>;
