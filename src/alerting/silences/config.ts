import * as z from "zod";
import { count, size } from "../../schema/values.js";

export const silences = z.strictObject({
  max: count.default(2000).describe("The most silences that may be active or pending at once."),
  max_size: size
    .prefault("4KiB")
    .describe("The most that one silence may take as JSON, with its matchers and comment."),
});

export type SilencesConfig = z.output<typeof silences>;
