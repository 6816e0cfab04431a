/** What one gateway reads of another's `/api/status`. That one may be of another version, and its text is a peer's. */
import * as z from "zod";
import { printable, quoted } from "../../model/peer-text.js";
import { claims } from "../notify/claims.js";

const LONGEST_TEXT = 1000;

const name = z.string();
const text = z.string().transform((value) => printable(quoted(value, LONGEST_TEXT)));
const figure = z.number().optional();
const problem = z.object({ code: text, message: text, hint: text.optional() });

const culprit = z.object({
  name: text,
  user: text.optional(),
  address: text.optional(),
  unacked: figure,
  connections: figure,
  opened: figure,
  publishRate: figure,
  published: figure,
  lag: figure,
});

const check = z.object({
  alert: name,
  severity: z.enum(["critical", "warning"]),
  state: z.enum(["firing", "pending", "unjudged", "passing"]),
  labels: z.record(name, name),
  sinceMs: figure,
  firesAtMs: figure,
  interrupted: z.boolean().optional(),
  omitted: figure,
  summary: text,
  advice: text,
  culprits: z.array(culprit).optional(),
  culpritsError: text.optional(),
});

const resource = z.object({
  kind: name,
  key: name,
  service: name,
  instance: name,
  node: name.optional(),
  cluster: name.optional(),
  clusterId: name.optional(),
  role: name.optional(),
  endpoints: z.array(
    z.object({ name, ok: z.boolean().optional(), error: problem.optional(), warnings: z.array(problem) }),
  ),
  checks: z.array(check).transform((checks) => checks.filter(({ sinceMs }) => sinceMs !== undefined)),
});

export const brief = z.object({
  /** New at each start. */
  id: name.optional(),
  resources: z.array(resource),
  claims: claims.default({}),
});

export type Brief = z.output<typeof brief>;
/** A resource of another gateway, with only those of its checks that hold. */
export type PeerResource = z.output<typeof resource>;
