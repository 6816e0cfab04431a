import { createHash } from "node:crypto";
import * as z from "zod";
import { count, text } from "../schema/values.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { ScrapeConfig } from "../sources/scrape/config.js";

const MAX_REPLICAS = 1000;

const ordinal = text
  .regex(/^(?:.+-)?\d+$/, "expected a number, or a name that ends in one, such as brokerscope-2")
  .transform((name) => Number(name.split("-").at(-1)));

export const shard = z
  .strictObject({
    index: ordinal.describe("This replica, from 0: a number, or a StatefulSet pod's name such as `${HOSTNAME}`."),
    count: count.min(1).max(MAX_REPLICAS).describe("How many replicas share the file."),
  })
  .refine(({ index, count }) => index < count, {
    path: ["index"],
    message: "must be below count, since replicas are numbered from 0",
  });

interface Sharded {
  shard?: z.output<typeof shard>;
  brokers: BrokerConfig[];
  scrapes: ScrapeConfig[];
}

/**
 * Assigns a target to a gateway replica by rendezvous hashing: the target's name belongs to the replica with the
 * highest hash score. Adding a replica thus moves only the targets that the new replica takes over.
 */
export function replicaOf(name: string, replicas: number): number {
  const scores = Array.from({ length: replicas }, (_, replica) =>
    createHash("sha256").update(`${replica} ${name}`).digest().readUIntBE(0, 6),
  );
  return scores.indexOf(Math.max(...scores));
}

/**
 * Keeps the brokers and scrapes that belong to this replica. It hashes the names as written in the file, never the
 * host's name, which differs between replicas. Every replica accepts pushes, since a client cannot choose its replica.
 */
export function ownShare<Config extends Sharded>(config: Config): Config {
  if (!config.shard) return config;
  const { index, count } = config.shard;
  const isOwn = (...name: (string | undefined)[]): boolean => replicaOf(name.join("/"), count) === index;
  return {
    ...config,
    brokers: config.brokers.filter(({ type, cluster, node, url }) =>
      isOwn(type, cluster, node ?? new URL(url).hostname),
    ),
    scrapes: config.scrapes.filter(
      ({ name, url }) => url === undefined || isOwn(name, new URL(url).host + new URL(url).search),
    ),
  };
}
