/** The requests that lead each round: what the node is, which role it has, and whether it owns the spool. */
import type { SolaceConfig } from "./config.js";
import { broker } from "../../catalog/broker.js";
import { solace } from "../../catalog/solace.js";
import { nodeTables } from "./mapping/node.js";
import type { Collection } from "../../store/collection.js";
import type { Role } from "../../model/metric.js";
import { toProblem } from "../../model/errors.js";
import { lastSighting, ProcessStart } from "../process-start.js";
import type { SourceContext } from "../source.js";
import { PRIORITY } from "./pacer.js";
import { Refusal } from "./reply.js";
import { report } from "./report.js";
import { named, requests, type Request } from "./requests.js";
import type { Semp } from "./semp.js";
import { numberOf, wordOf, type Element } from "./xml.js";

export type Platform = "software" | "appliance";

/** What the other groups need to know. */
export interface NodeStatus {
  readonly role: Role;
  readonly platform: Platform | undefined;
  readonly ownsSpool: boolean;
  /** The account has no global access, so a listing of all VPNs may be a part of them. */
  readonly limited: boolean;
  readonly startMs: number | undefined;
}

const SAVED_START = "process-start";

/** `active-standby-role` is configuration: it only says which of the two virtual routers is this node's own. */
export function roleOf(redundancy: Element | undefined): Role {
  const part = wordOf(redundancy, "active-standby-role")?.toLowerCase();
  if (/monitor/i.test(`${wordOf(redundancy, "operating-mode")} ${part}`)) return "monitor";
  if (wordOf(redundancy, "config-status") === "Shutdown" && !wordOf(redundancy, "redundancy-mode")) return "standalone";
  if (part !== "primary" && part !== "backup") return "unknown";
  const activity = wordOf(redundancy, `virtual-routers/${part}/status/activity`);
  return activity === "Local Active" ? "active" : activity === "Mate Active" ? "standby" : "unknown";
}

/** An appliance's description has its model number, such as 3560, and a software broker's has its edition. */
function platformOf(version: Element | undefined): Platform | undefined {
  const description = wordOf(version, "description") ?? "";
  if (/\b\d{4} Version/.test(description)) return "appliance";
  return /Software|Standard|Enterprise|Evaluation|VMR|Virtual/.test(description) ? "software" : undefined;
}

export class StatusReader {
  readonly #start: ProcessStart;

  constructor(
    private readonly semp: Semp,
    private readonly config: SolaceConfig,
    private readonly context: SourceContext,
  ) {
    this.#start = new ProcessStart(context.clock, context.state.load(SAVED_START, lastSighting));
  }

  async read(out: Collection, signal: AbortSignal): Promise<NodeStatus> {
    const ask = (request: Request): Promise<Element | Refusal> =>
      this.semp.send(request, PRIORITY.role, signal).then(
        ({ content }) => content,
        (error: unknown) => {
          if (error instanceof Refusal) return error;
          throw error;
        },
      );
    const granted = (answer: Element | Refusal): Element | undefined => {
      if (!(answer instanceof Refusal)) return answer;
      out.warn(toProblem(answer));
      return undefined;
    };

    const answer = await ask(requests.redundancy);
    const limited = answer instanceof Refusal && answer.code === "SEMP_PERMISSION";
    if (answer instanceof Refusal && !limited && answer.code !== "SEMP_UNSUPPORTED") throw answer;
    const redundancy = granted(answer);
    let role = roleOf(redundancy);
    const about = await ask(requests.version);
    const version = role === "monitor" && about instanceof Refusal ? undefined : granted(about);
    const spool = role === "monitor" ? undefined : granted(await ask(requests.spool));

    const state = wordOf(spool, "operational-status");
    if (role === "unknown") role = state === "AD-Active" ? "active" : state === "AD-Standby" ? "standby" : role;
    if (role === "unknown" && limited && !spool) role = await this.#roleOfLimited(ask);
    const serving = role === "active" || role === "standalone";
    const ownsSpool = serving && (state === undefined || state === "AD-Active");
    const startMs = this.#startOf(version);

    out.role = role;
    if (startMs !== undefined) out.starts = { process: startMs, service: startMs };
    const release = wordOf(version, "current-load")?.replace(/^soltr_/, "");
    out.add(broker.info, 1, { "broker.system": "solace", ...(release && { "broker.version": release }) });
    report(out, nodeTables.version, version);
    report(out, nodeTables.redundancy, redundancy);
    if (role !== "standalone") report(out, nodeTables.group, redundancy);
    if (role !== "standalone" && role !== "monitor") report(out, nodeTables.mate, redundancy);
    if (state !== undefined) out.add(solace.spoolState, 1, { state });
    report(out, nodeTables.spoolHealth, spool);
    // A standby mirrors its mate's figures, which would double every sum.
    if (ownsSpool) report(out, nodeTables.spool, spool);
    return { role, platform: platformOf(version), ownsSpool, limited, startMs };
  }

  /** Only an active spool lists queues. One that does not may be a standby or broken, which this account cannot tell. */
  async #roleOfLimited(ask: (request: Request) => Promise<Element | Refusal>): Promise<Role> {
    for (const vpn of this.config.vhosts ?? ["*"]) {
      const answer = await ask(named("queue", "rates")(vpn, 1));
      if (!(answer instanceof Refusal)) return "active";
      if (answer.code === "SPOOL_NOT_ACTIVE") break;
    }
    return "unknown";
  }

  #startOf(version: Element | undefined): number | undefined {
    const uptimeSeconds = numberOf(version, "uptime/total-secs");
    if (uptimeSeconds === undefined) return undefined;
    const startMs = this.#start.observe(uptimeSeconds);
    this.context.state.save(SAVED_START, this.#start.toSave);
    return startMs;
  }
}
