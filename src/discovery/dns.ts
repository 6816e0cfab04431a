import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import * as z from "zod";
import { errorCode, GatewayError } from "../model/errors.js";
import { address, count, text } from "../schema/values.js";
import { hostAndPort } from "./address.js";
import type { DiscoveredTarget, DiscoveryKind } from "./kind.js";

const TRIES = { timeout: 2000, tries: 2 };
const RESOLV_CONF = "/etc/resolv.conf";

const domain = text.regex(/^[\w.-]{1,253}$/, "expected a name in DNS, without a scheme or a port");

const schema = z.strictObject({
  name: domain.describe("The name to look up. The search domains are tried too, unless it ends with a dot."),
  record: z.enum(["SRV", "A", "AAAA"]).default("SRV").describe("The type of record to ask for."),
  port: count
    .min(1)
    .max(65_535)
    .optional()
    .describe("The targets' port. Default: an SRV record's own, else that of the template's `url`."),
  servers: z
    .array(address.refine(({ host, port }) => isIP(host) && port > 0, "expected an IP address and a port"))
    .default([])
    .describe("The DNS servers to ask, each with its port. Default: the system's."),
  search: z.array(domain).optional().describe("The search domains. Default: those in `/etc/resolv.conf`."),
});

export const dnsKind: DiscoveryKind<z.output<typeof schema>> = {
  type: "dns",
  schema,
  async open({ name, record, port, servers, search }) {
    const resolver = new (await import("node:dns/promises")).Resolver(TRIES);
    if (servers.length > 0) resolver.setServers(servers.map((server) => hostAndPort(server.host, server.port)));

    const lookUp = async (fullName: string): Promise<DiscoveredTarget[]> => {
      const labels = { __meta_dns_name: name };
      if (record !== "SRV") {
        const hosts = await (record === "A" ? resolver.resolve4(fullName) : resolver.resolve6(fullName));
        return hosts.map((host) => ({ address: hostAndPort(host, port), labels }));
      }
      // An SRV record whose target is the root, ".", says that the service does not exist.
      const services = (await resolver.resolveSrv(fullName)).filter((service) => service.name !== "");
      return services.map((service) => ({
        address: hostAndPort(service.name, port ?? service.port),
        labels: {
          ...labels,
          __meta_dns_srv_record_target: `${service.name}.`,
          __meta_dns_srv_record_port: String(service.port),
        },
      }));
    };

    /** As in Prometheus, the first name that exists decides. The list is empty only if no lookup failed. */
    const find = async (): Promise<DiscoveredTarget[]> => {
      let failure: unknown;
      for (const fullName of namesToTry(name, await readFile(RESOLV_CONF, "utf8").catch(() => ""), search)) {
        try {
          // DNS servers shuffle their answers.
          return (await lookUp(fullName)).sort((a, b) => (a.address < b.address ? -1 : 1));
        } catch (error) {
          if (errorCode(error) === "ENODATA") return [];
          if (errorCode(error) !== "ENOTFOUND") failure ??= error;
          if (errorCode(error) === "ECANCELLED") break;
        }
      }
      if (!failure) return [];
      throw new GatewayError("DNS_FAILED", {
        message: `the ${record} records of ${name} cannot be looked up (${errorCode(failure)})`,
        hint: "check the DNS server, or name another under servers",
        cause: failure,
      });
    };
    return { find, close: () => resolver.cancel() };
  },
};

/** The full names to look up, in order, by the rules of resolv.conf(5). Node.js's resolver tries no search domain. */
export function namesToTry(name: string, resolvConf: string, search?: readonly string[]): string[] {
  if (name.endsWith(".")) return [name];
  const lastMatch = (pattern: RegExp): string | undefined => [...resolvConf.matchAll(pattern)].at(-1)?.[1];
  const domains = search ?? lastMatch(/^\s*(?:search|domain)[ \t]+([^#;\n]*)/gm)?.match(/[^\s.]\S*/g) ?? [];
  const ndots = Number(lastMatch(/^\s*options\b.*\bndots:(\d+)/gm) ?? 1);
  const searched = domains.map((suffix) => `${name}.${suffix}`);
  return name.split(".").length > ndots ? [name, ...searched] : [...searched, name];
}
