import { isIP } from "node:net";
import * as z from "zod";
import { hostAndPort } from "./address.js";
import { errorCode, GatewayError } from "../model/errors.js";
import { address, count, text } from "../schema/values.js";
import type { DiscoveryKind } from "./kind.js";

const TRIES = { timeout: 2000, tries: 2 };
/** The server has answered that there is no such name, or no such record. */
const EMPTY = new Set<unknown>(["ENOTFOUND", "ENODATA"]);

const schema = z.strictObject({
  name: text
    .regex(/^[\w.-]{1,253}$/, "expected a name in DNS, without a scheme or a port")
    .describe("The full name: no search domain is tried."),
  record: z.enum(["SRV", "A", "AAAA"]).default("SRV").describe("The type of record to ask for."),
  port: count
    .min(1)
    .max(65_535)
    .optional()
    .describe("Default: an SRV record's own, else that of the template's `url`."),
  servers: z
    .array(address.refine(({ host, port }) => isIP(host) && port > 0, "expected an IP address and a port"))
    .default([])
    .describe("The DNS servers to ask, each with its port. Default: the system's."),
});

export const dnsKind: DiscoveryKind<z.output<typeof schema>> = {
  type: "dns",
  schema,
  async open({ name, record, port, servers }) {
    const resolver = new (await import("node:dns/promises")).Resolver(TRIES);
    if (servers.length > 0) resolver.setServers(servers.map((server) => hostAndPort(server.host, server.port)));
    const addresses = async (): Promise<string[]> => {
      if (record === "SRV") {
        // A record that names the root says that there is no such service.
        const offered = (await resolver.resolveSrv(name)).filter((service) => service.name !== "");
        return offered.map((service) => hostAndPort(service.name, port ?? service.port));
      }
      const hosts = await (record === "A" ? resolver.resolve4(name) : resolver.resolve6(name));
      return hosts.map((host) => hostAndPort(host, port));
    };
    return {
      async find() {
        try {
          // Servers shuffle their answers.
          return (await addresses()).sort().map((found) => ({ address: found, labels: {} }));
        } catch (cause) {
          if (EMPTY.has(errorCode(cause))) return [];
          throw new GatewayError("DNS_FAILED", {
            message: `the ${record} records of ${name} cannot be looked up (${errorCode(cause)})`,
            hint: "check the DNS server, or name another under servers",
            cause,
          });
        }
      },
      close: () => resolver.cancel(),
    };
  },
};
