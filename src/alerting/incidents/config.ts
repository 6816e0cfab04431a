import * as z from "zod";
import { size } from "../../schema/values.js";

export const incidents = z.strictObject({
  max_size: size.prefault("32MiB").describe("The cap on those kept in `state_dir`. Past it the oldest go."),
});
