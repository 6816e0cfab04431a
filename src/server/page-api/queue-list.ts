/** `GET /api/page/queues`: one page of the list of queues, merged across this gateway and its peers. */
import type { FastifyInstance } from "fastify";
import * as z from "zod";
import type { Gateway } from "../../gateway/gateway.js";
import { askPeers, queryOf } from "../query.js";
import { withoutDuplicates, type QueueRow } from "./queue-row.js";
import { compareKeys, queueQuery, searchQueues, searchResult } from "./queue-search.js";
import { brokerCoverage, coverageOf, unseenQueues, type UnseenQueues } from "./unseen-queues.js";

/** The menu of vhosts lists this many. The search reaches the others. */
const MAX_VHOSTS = 500;

export interface QueueList {
  queues: QueueRow[];
  /** The `after` parameter for the next page. Absent on the last page. */
  next?: string;
  /** The number of queues that can be seen, and the number of those that pass the search and the filters. */
  total: number;
  matching: number;
  /** The choices for the filters. */
  vhosts: string[];
  teams: string[];
  unseen: UnseenQueues[];
}

/** What a gateway reports of its own brokers. */
const localList = searchResult.extend({ coverage: z.array(brokerCoverage) });

export function registerQueueList(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/page/queues", async (request): Promise<QueueList | z.output<typeof localList>> => {
    const query = queryOf(request, queueQuery);
    const asking = askPeers(gateway, request, localList);
    const own = { ...(await searchQueues(gateway, query)), coverage: gateway.onCall.brokers.map(coverageOf) };
    if (!asking) return own;
    const { replies, silentUrls } = await asking;
    const parts = [own, ...replies];

    const rows = withoutDuplicates(parts.flatMap((part) => part.rows)).sort((a, b) => compareKeys(a.key, b.key));
    const page = rows.slice(0, query.limit);
    const hasMore = rows.length > query.limit || parts.some((part) => part.rows.length > query.limit);
    // Two gateways may watch the same broker.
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
