import type { FastifyInstance } from "fastify";
import * as z from "zod";
import { CHANGE_KINDS } from "../alerting/changes/change.js";
import { concernsQueue, mergeTimelines } from "../alerting/changes/merge.js";
import { observedEntry } from "../alerting/changes/timeline.js";
import type { Gateway } from "../gateway/gateway.js";
import { timeSpan } from "../schema/values.js";
import { gatherFromPeers, sendList } from "./cluster-lists.js";
import { queryOf } from "./query.js";

const changesQuery = z.object({
  since: timeSpan.optional(),
  kind: z.enum(CHANGE_KINDS).optional(),
  vhost: z.string().optional(),
  queue: z.string().optional(),
  limit: z.coerce.number().int().min(1).optional(),
});

/**
 * `GET /api/changes`: the broker changes that this gateway and its peer gateways have recorded. With the parameter
 * `local`, which gateways use when they ask each other, it returns only this gateway's records, without removing
 * duplicates.
 */
export function registerChanges(app: FastifyInstance, gateway: Gateway): void {
  app.get("/api/changes", async (request, reply) => {
    const { since = Infinity, kind, vhost, queue, limit } = queryOf(request, changesQuery);
    const own = (gateway.alerting.changes?.timeline.all() ?? []).filter(
      (entry) =>
        entry.timeMs >= gateway.alerting.nowMs - since &&
        (kind ?? entry.kind) === entry.kind &&
        (queue === undefined
          ? (vhost ?? entry.labels.vhost) === entry.labels.vhost
          : concernsQueue(entry, vhost, queue)),
    );
    const peers = await gatherFromPeers(gateway, request, z.array(observedEntry));
    if (!peers) return own;
    const changes = mergeTimelines([...own, ...peers.replies.flat()]).slice(0, limit);
    return sendList(request, reply, changes, { changes, missingPeers: peers.missingPeers });
  });
}
