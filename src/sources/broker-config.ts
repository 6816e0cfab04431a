import * as z from "zod";
import { logs } from "./logs/config.js";
import { relabel } from "../process/relabel/config.js";
import { labels } from "../schema/labels.js";
import { remoteKeys } from "../schema/remote.js";
import { count, interval, text } from "../schema/values.js";

const queues = z.strictObject({
  include: z.array(text).default(["*"]).describe("Queues to export. `*` and `?` are wildcards."),
  exclude: z.array(text).default([]).describe("Queues to leave out, even if included."),
  max: count
    .optional()
    .describe(
      "The most queues to export: those that `include` names exactly, and then the deepest. The rest are added up by vhost.",
    ),
});

/** The keys that every type of broker takes. */
export const brokerKeys = {
  ...remoteKeys,
  node: text
    .optional()
    .describe(
      "The label `broker.node`. Default: the url's host, or this host's name if the url is a loopback address.",
    ),
  cluster: text.optional().describe("The label `broker.cluster`. Give every node of a cluster the same name."),
  interval: interval.optional().describe("How often this broker is collected. Default: the top-level `interval`."),
  data_dir: text.optional().describe("The broker's data directory, as the host sees it."),
  vhosts: z
    .array(text)
    .optional()
    .overwrite((names) => (names?.length ? names : undefined))
    .describe("The vhosts, or on Solace the Message VPNs, whose details are exported. Default: all."),
  queues: queues.prefault({}),
  labels: labels.default({}).describe("Labels for this broker's points, in addition to the top-level `labels`."),
  relabel: relabel.describe("Relabel rules for this broker's series. They run before the top-level rules."),
  logs: logs.optional(),
};

/** The keys that an entry under `brokers` has for every type of broker. */
export interface BrokerConfig extends z.output<z.ZodObject<typeof brokerKeys>> {
  type: string;
  url: string;
}

export type QueuesConfig = z.output<typeof queues>;
