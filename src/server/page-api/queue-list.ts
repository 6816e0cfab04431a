/**
 * `GET /api/page/queues` returns one page of the list of queues, merged from this gateway and the other gateways in
 * `peers`.
 */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import type { Gateway } from "../../gateway/gateway.js";
import { askPeers, queryOf } from "../query.js";
import { withoutDuplicates, type QueueRow } from "./queue-row.js";
import { compareKeys, queueQuery, searchQueues, searchResult } from "./queue-search.js";
import { brokerCoverage, coverageOf, unseenQueues, type UnseenQueues } from "./unseen-queues.js";

/** The page's vhost filter offers at most this many vhosts. Users reach the other vhosts through the search box. */
const MAX_VHOSTS = 500;

export interface QueueList {
  queues: QueueRow[];
  /** The `after` parameter for the next page. Absent on the last page. */
  next?: string;
  /**
   * `total` counts all the queues that the gateways report, and `matching` counts those that pass the search and the
   * filters.
   */
  total: number;
  matching: number;
  /** The vhosts and teams that the page's filter menus offer. */
  vhosts: string[];
  teams: string[];
  unseen: UnseenQueues[];
}

/** One gateway's part of the list: the search result for its own brokers, and which of their queues it cannot read. */
const localList = searchResult.extend({ coverage: z.array(brokerCoverage) });

export function registerQueueList(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/page/queues", async (request): Promise<QueueList | z.output<typeof localList>> => {
    const query = queryOf(request, queueQuery);
    const asking = askPeers(gateway, request, localList);
    const own = { ...(await searchQueues(gateway, query)), coverage: gateway.alerting.brokers.map(coverageOf) };
    if (!asking) return own;
    const { replies, silentUrls } = await asking;
    const parts = [own, ...replies];

    const rows = withoutDuplicates(parts.flatMap((part) => part.rows)).sort((a, b) => compareKeys(a.key, b.key));
    const page = rows.slice(0, query.limit);
    const hasMore = rows.length > query.limit || parts.some((part) => part.rows.length > query.limit);
    // Two gateways may watch the same broker, so each broker's queues are counted only once.
    const counts = [...new Map(parts.flatMap((part) => part.counts).map((count) => [count.broker, count])).values()];
    const coverage = parts.flatMap((part) => part.coverage);
    return {
      queues: page.map((row) => ({ ...row, key: undefined })),
      next: hasMore ? JSON.stringify(page.at(-1)!.key) : undefined,
      total: counts.reduce((sum, { total }) => sum + total, 0),
      matching: counts.reduce((sum, { matching }) => sum + matching, 0),
      vhosts: [...new Set(parts.flatMap((part) => part.vhosts))].sort().slice(0, MAX_VHOSTS),
      teams: [...new Set(gateway.config.owners.map(({ team }) => team))].sort(),
      unseen: unseenQueues(gateway, coverage, silentUrls),
    };
  });
}
