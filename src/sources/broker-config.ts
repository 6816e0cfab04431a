import * as z from "zod";
import { logs } from "./logs/config.js";
import { relabel } from "../process/relabel/config.js";
import { labels } from "../schema/labels.js";
import { peerKeys } from "../schema/peer.js";
import { count, interval, text } from "../schema/values.js";

const queues = z.strictObject({
  include: z.array(text).default(["*"]).describe("Queues to export. `*` and `?` are wildcards."),
  exclude: z.array(text).default([]).describe("Queues to leave out, even if included."),
  max: count
    .optional()
    .describe("Keep this many queues: those that `include` names exactly, then the deepest. The rest are folded."),
});

/** The keys that every type of broker takes. */
export const brokerKeys = {
  ...peerKeys,
  node: text.optional().describe("`broker.node`. Default: the host's name for a loopback url, else the url's host."),
  cluster: text.optional().describe("`broker.cluster`."),
  interval: interval.optional().describe("Default: the top-level `interval`."),
  data_dir: text.optional().describe("The broker's data directory, as the host sees it."),
  vhosts: z
    .array(text)
    .optional()
    .overwrite((names) => (names?.length ? names : undefined))
    .describe("Vhosts (Solace: Message VPNs) to export details of. Default: all."),
  queues: queues.prefault({}),
  labels: labels.default({}).describe("Labels for this broker's points, beside the top-level ones."),
  relabel: relabel.describe("Rules for this broker's series. They run before the top-level ones."),
  logs: logs.optional(),
};

/** The keys that an entry under `brokers` has for every type of broker. */
export interface BrokerConfig extends z.output<z.ZodObject<typeof brokerKeys>> {
  type: string;
  url: string;
}

export type QueuesConfig = z.output<typeof queues>;
