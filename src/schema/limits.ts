import * as z from "zod";
import { count, size } from "./values.js";

/** The read buffers are sized by `max_line_size`, so its value is capped. */
const MAX_LINE_BYTES = 16 << 20;
/**
 * The highest allowed `max_label_size`. Label text is stored in a buffer with 31-bit offsets, and that buffer may have
 * to hold the labels of two scrape replies plus those of removed series.
 */
const MAX_LABEL_BYTES = 768 << 20;

export const limits = z.strictObject({
  max_body_size: size
    .refine((bytes) => bytes > 0, "must be more than 0")
    .prefault("512MiB")
    .describe("The largest reply or push, once decompressed."),
  max_series: count.min(1).default(5_000_000).describe("The maximum number of series from one source."),
  max_metric_names: count.min(1).default(100_000).describe("The maximum number of metric names in one reply or push."),
  max_label_size: size
    .refine((bytes) => bytes > 0 && bytes <= MAX_LABEL_BYTES, "must be more than 0, and 768MiB at most")
    .prefault("128MiB")
    .describe("The maximum total size of the distinct names, labels and help texts in one reply or push."),
  max_line_size: size
    .refine((bytes) => bytes > 0 && bytes <= MAX_LINE_BYTES, "must be more than 0, and 16MiB at most")
    .prefault("64KiB")
    .describe("The longest line."),
});

export type Limits = z.output<typeof limits>;
