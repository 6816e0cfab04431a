/** The clients behind a fault. */
import { addAbortListener } from "node:events";
import { solace } from "../../catalog/solace.js";
import type { Culprit, Inquiry, Suspicion } from "../../model/culprit.js";
import { GatewayError } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import { quoted } from "../../model/peer-text.js";
import { BUFFERS } from "./groups/clients.js";
import { flowsPath } from "./groups/consumer-counts.js";
import { Leaders } from "./groups/leaders.js";
import type { Queues } from "./groups/queues.js";
import { clientTables } from "./mapping/clients.js";
import { readerOf } from "./mapping/values.js";
import type { Turn } from "./semp/connection.js";
import { PRIORITY } from "./semp/pacer.js";
import { Poll, type Notes } from "./semp/poll.js";
import { SempError } from "./semp/reply.js";
import { clients, listings, type Listing } from "./semp/requests.js";
import { v2Path, type NodeStatus, type Session } from "./semp/session.js";
import type { Columns, Part } from "./semp/sheet.js";
import { v2Forms } from "./semp/v2-forms.js";

const MAX_CULPRITS = 5;
/** Each costs a request for its user and address. */
const MAX_HOLDERS = 3;
/** A walk of all clients is used again for this many times as long as it took, which leaves the others their turns. */
const WALK_REST = 4;
const MAX_CLIENTS = 1_000_000;

interface Suspect {
  readonly vhost: string;
  readonly culprit: Culprit;
  readonly score: number;
}

/** How to judge one client. `marked` is the broker's word on whether it is a slow subscriber. */
interface Search {
  readonly listing: Listing;
  readonly columns: Columns;
  readonly judge: (parts: Part[], marked: boolean, uptimeSeconds: number) => [score: number, Omit<Culprit, "name">];
}

const publishRateIn = readerOf(clientTables.client, solace.client.rates.averageMessages, "ingress");
const publishedIn = readerOf(clientTables.client, solace.clientDataMessages, "ingress");
const bufferedIn = readerOf(clientTables.clientBuffer, solace.bufferMessages);
const droppedIn = readerOf(clientTables.clientBuffer, solace.bufferDiscarded);
const sumOver = (parts: Part[], read: typeof bufferedIn): number =>
  parts.reduce((sum, { values }) => sum + (read(values) || 0), 0);

const SEARCHES: Record<"publishing" | "lag" | "connections", Search> = {
  publishing: {
    listing: clients("stats"),
    columns: { table: "client" },
    judge(parts) {
      const publishRate = sumOver(parts, publishRateIn);
      return [publishRate, { publishRate, published: sumOver(parts, publishedIn) }];
    },
  },
  lag: {
    // SEMP v2 has no buffers, but it has the broker's mark.
    listing: { ...clients("stats queues"), v2: v2Forms.client },
    columns: BUFFERS,
    judge(parts, marked) {
      const lag = sumOver(parts, bufferedIn);
      // A few messages pass through the buffers of any busy client.
      const behind = marked || (lag > 0 && sumOver(parts, droppedIn) > 0);
      return [behind ? lag + 1 : 0, parts.length > 0 ? { lag } : {}];
    },
  },
  connections: {
    listing: listings.clientDetails,
    columns: { table: "client" },
    judge: (_, __, uptimeSeconds) => [1, { connections: 1, opened: Number(uptimeSeconds < 60) }],
  },
};

/** One check covers all of Solace's limits, and one all of its discards. The subject says who can be behind it. */
function suspicionOf({ suspicion, labels }: Inquiry): keyof typeof SEARCHES | "unacked" | undefined {
  const { limit = "", direction, queue } = labels;
  if (/connections$/.test(limit)) return "connections";
  if (limit === "unacked") return "unacked";
  if (limit) return /spool|message_count|low_priority|ingress_message_rate/.test(limit) ? "publishing" : undefined;
  if (direction) return direction === "egress" ? "lag" : "publishing";
  if (suspicion === "bytes") return "publishing";
  if (suspicion === "redelivering" || suspicion === "unroutable") return undefined;
  if (suspicion === "channels" || suspicion === "queues") return undefined;
  return suspicion === "lag" && queue !== undefined ? "unacked" : suspicion;
}

function worstOf(suspects: Iterable<Suspect>, most: number): Suspect[] {
  const leaders = new Leaders<Suspect>(most);
  for (const suspect of suspects) leaders.offer(suspect, suspect.score);
  return leaders.best;
}

function shown({ name, user, address, ...figures }: Culprit): Culprit {
  return {
    name: quoted(name),
    ...(user && { user: quoted(user) }),
    ...(address && { address: quoted(address) }),
    ...figures,
  };
}

export class Culprits {
  readonly #walks = new Map<Suspicion, { suspects: Promise<Suspect[]>; untilMs: number }>();

  /** @param closing A walk outlives an inquiry that gives up on it, so that the next one finds it done. */
  constructor(
    private readonly session: Session,
    private readonly queues: Queues,
    private readonly closing: AbortSignal,
  ) {}

  async find(inquiries: readonly Inquiry[], node: NodeStatus, signal: AbortSignal): Promise<Culprit[][]> {
    const found = new Map<string, Suspect[]>();
    const answers: Culprit[][] = [];
    for (const inquiry of inquiries) {
      const { labels } = inquiry;
      const suspicion = suspicionOf(inquiry);
      const key =
        suspicion === "unacked" ? JSON.stringify([labels.vhost, labels.queue, labels.queue_type]) : `${suspicion}`;
      if (suspicion && !found.has(key)) {
        const turn = { priority: PRIORITY.health, signal };
        found.set(
          key,
          await (suspicion === "unacked"
            ? this.#holders(labels, turn)
            : unlessAborted(this.#walk(suspicion, node), signal)),
        );
      }
      const suspects = found.get(key)?.filter(({ vhost }) => vhost === (labels.vhost ?? vhost)) ?? [];
      answers.push(worstOf(suspects, MAX_CULPRITS).map(({ culprit }) => shown(culprit)));
    }
    return answers;
  }

  /** The consumers that hold most of one queue's messages, or of the queues of which most are held. */
  async #holders(labels: Labels, turn: Turn): Promise<Suspect[]> {
    const byClient = new Map<string, Suspect>();
    for (const queue of labels.queue === undefined ? this.queues.holders : [labels]) {
      const vhost = queue.vhost!;
      await unlessGone(
        this.session.walkV2(flowsPath(queue), "clientName,unackedMsgCount", turn, ({ clientName, unackedMsgCount }) => {
          const key = JSON.stringify([vhost, clientName]);
          const unacked = (byClient.get(key)?.score ?? 0) + Number(unackedMsgCount);
          if (unacked > 0) byClient.set(key, { vhost, culprit: { name: String(clientName), unacked }, score: unacked });
        }),
      );
    }
    const worst = worstOf(byClient.values(), MAX_HOLDERS);
    for (const { vhost, culprit } of worst) {
      const path = `${v2Path("msgVpns", vhost, "clients", culprit.name)}?select=clientUsername,clientAddress`;
      const [client] = (await unlessGone(this.session.semp.get(path, turn)))?.objects ?? [];
      Object.assign(culprit, { user: client?.clientUsername?.toString(), address: client?.clientAddress?.toString() });
    }
    return worst;
  }

  #walk(suspicion: keyof typeof SEARCHES, node: NodeStatus): Promise<Suspect[]> {
    const { clock } = this.session;
    const startMs = clock.monotonic();
    const known = this.#walks.get(suspicion);
    if (known && startMs < known.untilMs) return known.suspects;
    const walk = { suspects: this.#search(suspicion, node), untilMs: Infinity };
    const rest = (): void => void (walk.untilMs = clock.monotonic() + (clock.monotonic() - startMs) * WALK_REST);
    walk.suspects.then(rest, rest);
    this.#walks.set(suspicion, walk);
    return walk.suspects;
  }

  /** The worst of each VPN. */
  async #search(suspicion: keyof typeof SEARCHES, node: NodeStatus): Promise<Suspect[]> {
    const { listing, columns, judge } = SEARCHES[suspicion];
    const warnings: Notes["warnings"] = [];
    const notes = { warnings, warn: warnings.push.bind(warnings), skipped: 0, askAgain: false, maxSeries: MAX_CLIENTS };
    const poll = new Poll(this.session, node, notes, { priority: PRIORITY.health, signal: this.closing });
    const texts = ["client-username", "client-address", "slow-subscriber", "uptime-seconds"];
    const byVpn = new Map<string, Map<string, Suspect>>();
    await poll.values(
      listing,
      { ...columns, texts },
      ({ vhost, name, key }, parts, [user, address, marked, uptime]) => {
        const [score, figures] = judge(parts, marked === "true", Number(uptime));
        // The broker's own clients, such as `#client` and its bridges, leak no connections.
        if (score === 0 || (figures.connections && name.startsWith("#"))) return;
        if (!byVpn.has(vhost)) byVpn.set(vhost, new Map());
        const suspects = byVpn.get(vhost)!;
        if (!figures.connections)
          return void suspects.set(key, { vhost, culprit: { name, user, address, ...figures }, score });
        // Each connection has a name and a port of its own, so an application is one user on one host.
        const host = address?.replace(/:\d{1,5}$/, "");
        const application = JSON.stringify([user, host]);
        const { connections = 0, opened = 0, name: first = name } = suspects.get(application)?.culprit ?? {};
        const culprit = {
          name: first,
          user,
          address: host,
          connections: connections + 1,
          opened: opened + figures.opened!,
        };
        suspects.set(application, { vhost, culprit, score: culprit.connections });
      },
    );
    const [refusal] = warnings;
    if (refusal && byVpn.size === 0) throw new GatewayError(refusal.code, refusal);
    return structuredClone([...byVpn.values()].flatMap((suspects) => worstOf(suspects.values(), MAX_CULPRITS)));
  }
}

/** A queue or a client can go at any moment. */
function unlessGone<Reply>(asked: Promise<Reply>): Promise<Reply | undefined> {
  return asked.catch((error: unknown) => {
    if (error instanceof SempError && error.code === "VPN_NOT_FOUND") return undefined;
    throw error;
  });
}

function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason as Error));
    void work.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}
