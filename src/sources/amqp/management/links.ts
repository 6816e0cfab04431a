/** Reports shovels and federation links, with the broker's reason for each link that is down. */
import { broker } from "../../../catalog/broker.js";
import { markIncomplete } from "../../../catalog/checks.js";
import { explain } from "../../../catalog/reasons.js";
import { formatDuration } from "../../../model/format.js";
import type { Labels } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import { textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import type { Call } from "../../shared/json-api.js";
import { REFUSAL_MAX_AGE_MS, type Collect, type ManagementSource } from "./source.js";

const WORKING = new Set(["running", "flow"]);
const TURNED_OFF = "paused";
const PATHS = { shovel: "/api/shovels", federation: "/api/federation-links" };

export interface LinkRules {
  /** Whether the link runs on a node that this gateway reports for. */
  readonly isHere: (link: Item) => boolean;
  /** The user tag that the management user needs to list shovels and federation links. */
  readonly tag: string;
  /** Text that is appended to the hint about the missing user tag, to warn of what else the tag allows. */
  readonly caution?: string;
  /**
   * Reports the static shovels from the broker's metrics. It is called when the API lists no static shovel, which also
   * happens when the user may not see them.
   */
  readonly reportStatic?: (out: Collection) => void;
}

interface Link {
  readonly labels: Labels;
  readonly isUp: boolean;
  readonly isStatic: boolean;
  readonly reason: string | undefined;
}

/**
 * The listed shovels or federation links: `hidden` if the user may not list them, and `absent` if the broker lacks the
 * plugin.
 */
type Links = Link[] | "hidden" | "absent";

export function linksCollector(source: ManagementSource, rules: LinkRules, vhosts: string[] | undefined): Collect {
  const maxAgeMs = (links: Links): number =>
    typeof links === "string" ? REFUSAL_MAX_AGE_MS : links.every(({ isUp }) => isUp) ? source.slowMs : 0;
  const kinds = Object.entries(PATHS).map(([kind, path]) => ({ kind, path, cache: source.cache<Links>(2) }));

  async function list(call: Call, kind: string, path: string): Promise<Links> {
    const reply = await call.get(path, [401, 403, 404]);
    if (reply.status !== 200) return reply.text().then(() => (reply.status === 404 ? "absent" : "hidden"));
    const links: Link[] = [];
    await call.readList(reply, path, (item) => {
      const link = rules.isHere(item) && linkOf(kind, item);
      if (link && (link.isStatic || (vhosts?.includes(link.labels.vhost!) ?? true))) links.push(link);
    });
    // Of two links with the same labels only the first is reported, so links that are down are sorted first.
    return links.sort((a, b) => Number(a.isUp) - Number(b.isUp));
  }

  return async (call, out) => {
    let hasStatic = false;
    for (const { kind, path, cache } of kinds) {
      const links = await cache.get(call, { maxAgeMs }, (charged) => list(charged, kind, path));
      if (links === "hidden") reportHidden(out, path, rules);
      for (const { labels, isUp, isStatic, reason } of typeof links === "string" ? [] : links) {
        hasStatic ||= isStatic;
        out.add(broker.linkUp, Number(isUp), labels);
        if (!isUp) explain(out, broker.linkUp, reason, labels);
      }
    }
    if (!hasStatic) rules.reportStatic?.(out);
  };
}

function reportHidden(out: Collection, path: string, { tag, caution = "" }: LinkRules): void {
  markIncomplete(out, broker.linkUp, `a management user with the tag ${tag}`);
  out.warn({
    code: "LINKS_HIDDEN",
    message: `the management user may not read ${path}, so those links are not watched`,
    hint: `give the user the tag ${tag}${caution}; the gateway asks again every ${formatDuration(REFUSAL_MAX_AGE_MS)}`,
  });
}

function linkOf(kind: string, item: Item): Link | undefined {
  const text = (...keys: string[]): string | undefined => keys.map((key) => textAt(item, key)).find(Boolean);
  const state = text("state", "status")?.toLowerCase() ?? "";
  if (state === TURNED_OFF) return undefined;
  const link = text("name") ?? `${text("upstream")}/${text("exchange", "queue", "resource")}`;
  return {
    labels: { kind, link, vhost: text("vhost") ?? "" },
    isUp: WORKING.has(state),
    isStatic: kind === "shovel" && item.type === "static",
    // The broker's error may quote the link's address, so any login in it is removed.
    reason: (text("reason", "error") ?? state).replace(/\/\/[^\s/]*@/g, "//").replace(/^"(.*)"$/s, "$1"),
  };
}
