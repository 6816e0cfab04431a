import * as z from "zod";
import { flag, text } from "../../schema/values.js";

const hostKeys = z.strictObject({
  root: text.min(1).default("/").describe("Where the host's root file system is mounted."),
});

export const host = z.union([flag, hostKeys]).transform((given) => (given === true ? hostKeys.parse({}) : given));

export type HostConfig = z.output<typeof host>;
