/**
 * What a gateway reads of a peer's `/api/status?brief`. The peer may run another version, so most fields are optional,
 * and its texts are cleaned like any text from outside.
 */
import * as z from "zod";
import { printable, quoted } from "../../model/remote-text.js";
import { sharedLogs } from "../notify/shared-log.js";

const MAX_TEXT_LENGTH = 1000;

const name = z.string();
const labels = z.record(name, name);
const text = z.string().transform((value) => printable(quoted(value, MAX_TEXT_LENGTH)));
const figure = z.number().optional();
const problem = z.object({ code: text, message: text, hint: text.optional() });

const culprit = z.object({
  name: text,
  user: text.optional(),
  address: text.optional(),
  unacked: figure,
  connections: figure,
  opened: figure,
  channels: figure,
  queues: figure,
  publishRate: figure,
  published: figure,
  unroutable: figure,
  redelivered: figure,
  byteRate: figure,
  bytes: figure,
  lag: figure,
});

export const peerCheck = z.object({
  alert: name,
  severity: z.enum(["critical", "warning", "notice"]),
  state: z.enum(["firing", "pending", "unjudged", "passing"]),
  labels,
  sinceMs: figure,
  firesAtMs: figure,
  fluctuates: z.boolean().optional(),
  interrupted: z.boolean().optional(),
  lastSummary: text.optional(),
  omitted: figure,
  summary: text,
  advice: text,
  alertLabels: labels.optional(),
  inhibitedBy: name.optional(),
  related: z.array(text).readonly().optional(),
  silencedBy: z.array(name).optional(),
  incidentId: name.optional(),
  culprits: z.array(culprit).optional(),
  culpritsError: text.optional(),
});

/**
 * The names of a broker or other target that a peer gateway watches. They are saved, so that this gateway can still
 * name the brokers of an unreachable peer after a restart.
 */
export const resourceNames = z.object({
  kind: name,
  key: name,
  service: name,
  instance: name,
  node: name.optional(),
  nodeName: name.optional(),
  cluster: name.optional(),
  clusterId: name.optional(),
  role: name.optional(),
  lastRole: name.optional(),
});

const resource = resourceNames.extend({
  endpoints: z.array(
    z.object({ name, ok: z.boolean().optional(), error: problem.optional(), warnings: z.array(problem) }),
  ),
  checks: z.array(peerCheck).transform((checks) => checks.filter(({ sinceMs }) => sinceMs !== undefined)),
});

const soughtAlert = z.object({ check: name, subject: labels });
const movedQueueReport = z.object({
  target: name,
  cluster: name,
  sought: z.array(soughtAlert),
  findings: z.array(
    soughtAlert.extend({ node: text, is: z.enum(["true", "false", "unknown"]), value: figure.catch(undefined) }),
  ),
});

export const peerReport = z.object({
  /** Identifies the gateway's process. It is new at each start. */
  id: name.optional(),
  resources: z.array(resource),
  notificationLogs: sharedLogs.default([]),
  /** The firing alerts whose queues have left the peer's nodes, and what those nodes find for the alerts of others. */
  movedQueues: z.array(movedQueueReport).default([]),
  /** A hash of the peer gateway's silences. The silences themselves are fetched only when the hash changes. */
  silences: name.optional(),
  /**
   * What the gateway has learned of each queue's usual behaviour, such as the longest ordinary gap between messages,
   * for each cluster. Sent only if the request has the query parameter `habits`.
   */
  habits: z.array(z.object({ cluster: name, habits: z.unknown() })).optional(),
});

export type PeerReport = z.output<typeof peerReport>;
/** A broker or other target that another gateway watches. Its `checks` list only the pending and firing alerts. */
export type PeerResource = z.output<typeof resource>;
