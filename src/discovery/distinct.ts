/** Merges the targets of all discovery entries, so that each is collected once and no two write the same series. */
import { createHash } from "node:crypto";
import type { Problem } from "../model/errors.js";
import { quoted } from "../model/remote-text.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import { brokerNaming, keyOfNaming, scrapeNaming } from "../sources/identity.js";
import type { ScrapeConfig } from "../sources/scrape/config.js";
import type { ResolvedTarget } from "./template.js";

export interface BrokersAndScrapes {
  brokers: BrokerConfig[];
  scrapes: ScrapeConfig[];
}

/**
 * Removes the discovered targets that are already listed under `brokers` or `scrapes`. Of two discovered targets that
 * would write the same series, the first is kept.
 */
export function distinctTargets(
  found: readonly ResolvedTarget[],
  listed: BrokersAndScrapes,
): BrokersAndScrapes & { warnings: Problem[] } {
  const listedUrls = new Set(listed.brokers.map(({ url }) => url));
  const listedScrapes = new Set(listed.scrapes.map(({ name, url }) => `${name} ${url}`));
  const brokers = withoutDuplicates(
    listed.brokers,
    found.flatMap(({ broker }) => (broker && !listedUrls.has(broker.url) ? broker : [])),
    (broker) => keyOfNaming(brokerNaming(broker)),
  );
  const isListed = ({ name, url }: ScrapeConfig): boolean =>
    listedUrls.has(url!) || listedScrapes.has(`${name} ${url}`);
  const scrapes = withoutDuplicates(
    listed.scrapes,
    found.flatMap(({ scrape }) => (scrape && !isListed(scrape) ? scrape : [])),
    (scrape) => `${keyOfNaming(scrapeNaming(scrape))}${labelText(scrape)}`,
  );
  const invalid = found.flatMap((target) => target.invalid ?? []);
  const downgrades = found.flatMap((target) => target.refusedDowngrade ?? []);
  const isDuplicate = "left out because another target would have the same series";
  const warnings = [
    warning(
      "TARGET_INVALID",
      invalid,
      "left out because of an invalid address or label",
      "an address is host or host:port, without a scheme or a path",
    ),
    warning("TARGET_DUPLICATE", brokers.duplicates, isDuplicate, "give each broker its own node or cluster label"),
    warning(
      "TARGET_DUPLICATE",
      scrapes.duplicates,
      isDuplicate,
      "give each target its own instance label, in its list or with target_relabel",
    ),
    warning(
      "TARGET_WITHOUT_TLS",
      downgrades,
      "collected over https despite __scheme__: http, because the template's login must not be sent in the clear",
      "give such targets an entry of their own, whose template has an http url",
    ),
  ];
  return { brokers: brokers.kept, scrapes: withVariants(scrapes.kept, listed.scrapes), warnings: warnings.flat() };
}

/** A target that is found twice with the same url is not reported, since nothing is lost by leaving it out. */
function withoutDuplicates<Config extends { url?: string }>(
  listed: readonly Config[],
  found: readonly Config[],
  keyOf: (config: Config) => string,
): { kept: Config[]; duplicates: string[] } {
  const urls = new Map(listed.map((config) => [keyOf(config), config.url]));
  const duplicates: string[] = [];
  const kept = found.filter((config) => {
    const key = keyOf(config);
    if (!urls.has(key)) return urls.set(key, config.url);
    if (urls.get(key) !== config.url) duplicates.push(key);
    return false;
  });
  return { kept, duplicates };
}

/**
 * Prometheus allows targets with the same job and instance if another label differs, as with one host that is probed by
 * two blackbox modules. The gateway identifies a target by job and instance, so each of these targets gets a `variant`:
 * a hash of its labels that makes its key unique.
 */
function withVariants(found: readonly ScrapeConfig[], listed: readonly ScrapeConfig[]): ScrapeConfig[] {
  const keys = [...found, ...listed].map((scrape) => keyOfNaming(scrapeNaming(scrape)));
  const counts = new Map<string, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return found.map((scrape, index) =>
    counts.get(keys[index]!) === 1
      ? scrape
      : { ...scrape, variant: `#${createHash("sha256").update(labelText(scrape)).digest("hex").slice(0, 8)}` },
  );
}

function labelText({ labels }: ScrapeConfig): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return pairs.length === 0 ? "" : `{${pairs.sort().join(",")}}`;
}

function warning(code: string, names: readonly string[], what: string, hint: string): Problem[] {
  if (names.length === 0) return [];
  const subject = names.length === 1 ? "1 target is" : `${names.length} targets are`;
  return [{ code, message: `${subject} ${what}: ${quoted(names.join(", "))}`, hint }];
}
