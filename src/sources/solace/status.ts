/**
 * Sends the first SEMP requests of each collection, which give the node's platform, its redundancy role, and whether it
 * owns the spool.
 */
import { broker } from "../../catalog/broker.js";
import { solace } from "../../catalog/solace.js";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import type { Role } from "../../model/metric.js";
import { quoted } from "../../model/remote-text.js";
import type { Collection } from "../../store/collection.js";
import { uptimeReading, ProcessStart } from "../process-start.js";
import type { SourceContext } from "../source.js";
import { nodeTables } from "./mapping/node.js";
import { report } from "./mapping/report.js";
import type { Scheduling } from "./semp/connection.js";
import { PRIORITY } from "./semp/rate-limiter.js";
import { replyOrRefusal, SempError } from "./semp/reply.js";
import { endpoints, requests, type Request } from "./semp/requests.js";
import { v2Path, type NodeStatus, type Session } from "./semp/session.js";
import { numberOf, wordOf, type Element } from "./xml/element.js";

const SAVED_START = "process-start";

/**
 * Derives the role from `show redundancy`. The field `active-standby-role` is not the current role: it is a setting
 * that says which of the two virtual routers belongs to this node.
 */
export function roleOf(redundancy: Element | undefined): Role {
  const part = wordOf(redundancy, "active-standby-role")?.toLowerCase();
  if (/monitor/i.test(`${wordOf(redundancy, "operating-mode")} ${part}`)) return "monitor";
  if (wordOf(redundancy, "config-status") === "Shutdown" && !wordOf(redundancy, "redundancy-mode")) return "standalone";
  if (part !== "primary" && part !== "backup") return "unknown";
  const activity = wordOf(redundancy, `virtual-routers/${part}/status/activity`);
  return activity === "Local Active" ? "active" : activity === "Mate Active" ? "standby" : "unknown";
}

/** An appliance's description has its model number, such as 3560, and a software broker's has its edition. */
function platformOf(version: Element | undefined): NodeStatus["platform"] {
  const description = wordOf(version, "description") ?? "";
  if (/\b\d{4} Version/.test(description)) return "appliance";
  return /Software|Standard|Enterprise|Evaluation|VMR|Virtual/.test(description) ? "software" : undefined;
}

export class StatusReader {
  readonly #start: ProcessStart;

  constructor(
    private readonly session: Session,
    private readonly context: SourceContext,
  ) {
    this.#start = new ProcessStart(context.clock, context.state.load(SAVED_START, uptimeReading));
  }

  async read(out: Collection, signal: AbortSignal): Promise<NodeStatus> {
    const { session } = this;
    const scheduling = { priority: PRIORITY.role, signal };
    const ask = (request: Request): Promise<Element | SempError> =>
      replyOrRefusal(session.semp.send(request, scheduling).then(({ content }) => content));

    const answer = await ask(requests.redundancy);
    const limited = answer instanceof SempError && answer.code === "SEMP_PERMISSION";
    if (answer instanceof SempError && !limited && answer.code !== "SEMP_UNSUPPORTED") throw answer;
    const granted = (reply: Element | SempError): Element | undefined => {
      if (!(reply instanceof SempError)) return reply;
      if (!limited) out.warn(toProblem(reply));
      return undefined;
    };
    const redundancy = granted(answer);
    let role = roleOf(redundancy);
    const vpns = limited ? await this.#scope(answer, out, scheduling) : session.config.vhosts;
    const about = await ask(requests.version);
    const version = role === "monitor" && about instanceof SempError ? undefined : granted(about);
    const spool = role === "monitor" || limited ? undefined : granted(await ask(requests.spool));

    const state = wordOf(spool, "operational-status");
    if (role === "unknown") role = state === "AD-Active" ? "active" : state === "AD-Standby" ? "standby" : role;
    const probed = limited ? await this.#probe(vpns ?? ["*"], scheduling) : undefined;
    role = probed?.role ?? role;
    const serving = role === "active" || role === "standalone";
    const ownsSpool = serving && (state === undefined || state === "AD-Active");
    const startMs = this.#startOf(version);

    out.role = role;
    if (startMs !== undefined) out.starts = { process: startMs, service: startMs };
    const release = wordOf(version, "current-load")?.replace(/^soltr_/, "");
    out.add(broker.info, 1, { "broker.system": "solace", ...(release && { "broker.version": quoted(release) }) });
    report(out, nodeTables.version, version);
    report(out, nodeTables.redundancy, redundancy);
    if (role !== "standalone") report(out, nodeTables.group, redundancy);
    if (role !== "standalone" && role !== "monitor") report(out, nodeTables.mate, redundancy);
    if (state !== undefined) out.add(solace.spoolState, 1, { state: quoted(state) });
    report(out, nodeTables.spoolHealth, spool);
    // A standby node repeats the active node's spool figures, so exporting them would double every sum over the pair.
    if (ownsSpool) report(out, nodeTables.spool, spool);
    const access = { limited, v1Refusal: probed?.v1Refusal, vpns: vpns && [...new Set(vpns)] };
    const node = { role, platform: platformOf(version), ownsSpool, startMs, ...access };
    session.observe(node);
    return node;
  }

  /**
   * Finds the VPNs that an account without global access may read, and adds one warning that lists what it cannot see.
   */
  async #scope(refusal: SempError, out: Collection, scheduling: Scheduling): Promise<readonly string[] | undefined> {
    const { config, refusedCommands: unseen } = this.session;
    const names = await this.session.vpnNames(true, scheduling);
    const allowed = names instanceof SempError ? undefined : names;
    if (!allowed && refusal.problem.status) {
      const hint = "check username and password, bearer_token or headers, and that account's permissions";
      throw new GatewayError("LOGIN_REFUSED", { message: refusal.message, hint });
    }
    const barred = config.vhosts?.filter((name) => allowed?.includes(name) === false) ?? [];
    out.warn(
      limitedAccessWarning([...barred.map((name) => `VPN ${name}`), ...[...unseen].map((command) => `"${command}"`)]),
    );
    return config.vhosts?.filter((name) => !barred.includes(name)) ?? allowed;
  }

  /**
   * Infers the role for an account without global access, by listing one queue. Only a node with an active spool
   * answers. Any other node may be a standby or may be broken, so its role is unknown.
   */
  async #probe(vpns: readonly string[], scheduling: Scheduling): Promise<{ role: Role; v1Refusal?: SempError }> {
    const { semp } = this.session;
    for (const vpn of vpns) {
      const inV1 = await replyOrRefusal(semp.send(endpoints("queue", "rates").v1!(vpn, 1), scheduling));
      const v1Refusal = inV1 instanceof SempError && inV1.code === "SEMP_PERMISSION" && vpn !== "*" ? inV1 : undefined;
      const path = `${v2Path("msgVpns", vpn, "queues")}?count=1&select=queueName`;
      const answer = v1Refusal ? await replyOrRefusal(semp.get(path, scheduling)) : inV1;
      if (!(answer instanceof SempError)) return { role: "active", v1Refusal };
      if (answer.code === "SPOOL_NOT_ACTIVE") return { role: "unknown", v1Refusal };
    }
    return { role: "unknown" };
  }

  #startOf(version: Element | undefined): number | undefined {
    const uptimeSeconds = numberOf(version, "uptime/total-secs");
    if (uptimeSeconds === undefined) return undefined;
    const startMs = this.#start.observe(uptimeSeconds);
    this.context.state.save(SAVED_START, this.#start.toSave);
    return startMs;
  }
}

function limitedAccessWarning(more: readonly string[]): Problem {
  const node = "the node's totals, limits, redundancy, hardware, certificate and unmatched topics";
  return {
    code: "SEMP_PERMISSION",
    message: `the account has no global access, so it does not see ${quoted([node, ...more].join(", nor "), 1000)}`,
    hint: "give the account global read-only access to see them",
  };
}
