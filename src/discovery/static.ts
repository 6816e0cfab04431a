import * as z from "zod";
import { text } from "../schema/values.js";
import type { DiscoveryKind } from "./kind.js";

const group = z.strictObject({
  targets: z.array(text).default([]).describe("The addresses, usually as `host:port`."),
  labels: z.record(z.string(), text).default({}).describe("Labels for these targets."),
});

const schema = z.strictObject({ groups: z.array(group).describe("Prometheus's `static_configs`.") });

/**
 * Discovery from a fixed list in the configuration file, like Prometheus's `static_configs`. It is for targets that
 * share their settings or need `target_relabel`.
 */
export const staticKind: DiscoveryKind<z.output<typeof schema>> = {
  type: "static",
  schema,
  open: ({ groups }) => ({
    find: () => groups.flatMap(({ targets, labels }) => targets.map((address) => ({ address, labels }))),
  }),
};
