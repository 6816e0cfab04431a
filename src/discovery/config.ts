import * as z from "zod";
import { targetRelabel, type Rule } from "../process/relabel/config.js";
import { anyKindOf } from "../schema/kinds.js";
import { count, interval, url } from "../schema/values.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { BrokerKind } from "../sources/broker-kind.js";
import { scrape, type ScrapeConfig } from "../sources/scrape/config.js";
import type { DiscoveryKind } from "./kind.js";

export interface DiscoveryConfig {
  type: string;
  refresh: number;
  max_targets: number;
  target_relabel: Rule[];
  broker?: BrokerConfig;
  scrape?: Omit<ScrapeConfig, "push"> & { url: string };
}

/**
 * The keys of a broker that describe a single node. They are refused in a discovery entry's `broker` section, which
 * applies to every node that is found.
 */
const SINGLE_NODE_KEYS = ["node", "data_dir", "logs"] as const;

const scrapeTemplate = z
  .strictObject(scrape.shape)
  .omit({ push: true, instance: true })
  .extend({ url: url.default("http://127.0.0.1/metrics") });

/** The list under `discovery`. */
export function discoveryOf(kinds: {
  brokers: readonly BrokerKind[];
  discoveries: readonly DiscoveryKind[];
}): z.ZodType<DiscoveryConfig[]> {
  const template = <Keys extends z.ZodType>(keys: Keys, list: string) =>
    keys.optional().meta({
      title: "template",
      description: `The keys of an entry under \`${list}\`, for each target. The target replaces the host and port of \`url\`.`,
    });
  const shared = {
    refresh: interval.prefault("30s").describe("How often to list the targets."),
    max_targets: count.min(1).default(10_000).describe("A longer list is refused, and the previous targets are kept."),
    target_relabel: targetRelabel,
    broker: template(anyKindOf(kinds.brokers), "brokers"),
    scrape: template(scrapeTemplate, "scrapes"),
  };
  const rows = kinds.discoveries.map(({ type, schema }) => ({
    schema: (schema.safeExtend({ type: z.literal(type), ...shared }) as unknown as Entry).superRefine(checkTemplate),
  }));
  return z.array(anyKindOf(rows)).default([]).describe("Where to find further brokers and scrapes.");
}

type Entry = z.ZodType<DiscoveryConfig> & z.core.$ZodTypeDiscriminable;

function checkTemplate({ broker, scrape }: DiscoveryConfig, context: z.RefinementCtx): void {
  if (!broker === !scrape) context.addIssue("needs exactly one of broker and scrape, as the template for each target");
  for (const key of SINGLE_NODE_KEYS.filter((name) => broker?.[name] !== undefined)) {
    const message = "belongs to one node, but a template is used for many: list that node under brokers";
    context.addIssue({ code: "custom", path: ["broker", key], message });
  }
}
