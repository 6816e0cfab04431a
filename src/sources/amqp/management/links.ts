import { broker } from "../../../catalog/broker.js";
import { explain } from "../../../catalog/reasons.js";
import type { Problem } from "../../../model/errors.js";
import { formatDuration } from "../../../model/format.js";
import type { Labels } from "../../../model/metric.js";
import type { Clock } from "../../../runtime/clock.js";
import { textAt, type Ask, type Call } from "./api.js";
import { readItems, type Item } from "../../shared/json-list.js";
import { Cache } from "../../shared/cache.js";
import type { ManagementSource } from "./source.js";

/** A plugin is seldom turned on, and each refusal puts a line in the broker's log. */
const ABSENT_MS = 600_000;
const WORKING = new Set(["running", "flow"]);
const TURNED_OFF = "paused";
const PATHS = { shovel: "/api/shovels", federation: "/api/federation-links" };

export interface LinkRules {
  /** Whether this node is the one to report a link. */
  readonly isHere: (link: Item) => boolean;
  /** How to let the user see the links. */
  readonly hint: string;
}

interface Link {
  readonly labels: Labels;
  readonly isUp: boolean;
  readonly reason: string | undefined;
}

/** `refused` for a user who may not see them, and `absent` without the plugin. */
type Links = Link[] | "refused" | "absent";

/** Reports shovels and federation links, and the broker's reason for each that is down. */
export function askLinks(source: ManagementSource, rules: LinkRules, vhosts: string[] | undefined, clock: Clock): Ask {
  const reuseMs = (links: Links): number =>
    typeof links === "string" ? ABSENT_MS : links.every(({ isUp }) => isUp) ? source.calmMs : 0;
  const kinds = Object.entries(PATHS).map(([kind, path]) => ({ kind, path, kept: new Cache(clock, reuseMs) }));

  async function list(call: Call, kind: string, path: string): Promise<Links> {
    const reply = await call.client.request({ path, signal: call.signal, allow: [401, 403, 404] });
    if (reply.status !== 200) return reply.text().then(() => (reply.status === 404 ? "absent" : "refused"));
    const links: Link[] = [];
    await readItems(reply.body, path, (item) => {
      const link = rules.isHere(item) && linkOf(kind, item);
      if (link && (vhosts?.includes(link.labels.vhost!) ?? true)) links.push(link);
    });
    // Of two that share a name, the first is reported.
    return links.sort((a, b) => Number(a.isUp) - Number(b.isUp));
  }

  return async (call, out) => {
    for (const { kind, path, kept } of kinds) {
      const links = await kept.get(() => list(call, kind, path));
      if (links === "refused") out.warn(hidden(path, rules.hint));
      for (const { labels, isUp, reason } of typeof links === "string" ? [] : links) {
        out.add(broker.linkUp, Number(isUp), labels);
        if (!isUp) explain(out, broker.linkUp, reason, labels);
      }
    }
  };
}

function hidden(path: string, hint: string): Problem {
  return {
    code: "LINKS_HIDDEN",
    message: `the management user may not read ${path}, so those links are not watched`,
    hint: `${hint}; the gateway asks again every ${formatDuration(ABSENT_MS)}`,
  };
}

function linkOf(kind: string, item: Item): Link | undefined {
  const text = (...keys: string[]): string | undefined => keys.map((key) => textAt(item, key)).find(Boolean);
  const state = text("state", "status")?.toLowerCase() ?? "";
  if (state === TURNED_OFF) return undefined;
  const link = text("name") ?? `${text("upstream")}/${text("exchange", "queue", "resource")}`;
  return {
    labels: { kind, link, vhost: text("vhost") ?? "" },
    isUp: WORKING.has(state),
    // An error may repeat the link's address, with its login.
    reason: (text("reason", "error") ?? state).replace(/\/\/[^\s/]*@/g, "//").replace(/^"(.*)"$/s, "$1"),
  };
}
