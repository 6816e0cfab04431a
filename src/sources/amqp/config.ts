/** The configuration keys that LavinMQ and RabbitMQ share. */
import * as z from "zod";
import { isLocal } from "../../model/address.js";
import { remoteKeys } from "../../schema/remote.js";
import { address, interval, text, url } from "../../schema/values.js";
import { brokerKeys, type BrokerConfig } from "../broker-config.js";

export const DEFAULT_METRICS_URL = "http://127.0.0.1:15692";
export const MANAGEMENT =
  "The management API, which gives the queues' states, settings and counters, and the clients behind a fault.";

export const managementKeys = {
  url: url
    .optional()
    .describe("The management API of the same node. Default: port 15672 on the host of `url`, or 15671 for https."),
  interval: interval
    .optional()
    .describe(
      "How often queues, clients, nodes and links are listed. Default: as often as about 1% of a core of the broker allows.",
    ),
  ...remoteKeys,
};

export const amqpKeys = {
  url: z
    .union([url, z.literal(false)])
    .default(DEFAULT_METRICS_URL)
    .describe(
      "The Prometheus port, or the full path of its metrics. Set it to `false` if only `management` can be reached.",
    ),
  ...brokerKeys,
  families: z.array(text).optional().describe("Families of `/metrics/detailed` to ask for."),
  tcp_check: address.optional().describe("Opens and closes a connection to this AMQP `host:port` every round."),
};

type WrittenManagement = z.output<z.ZodObject<typeof managementKeys>>;
type Written = z.output<z.ZodObject<typeof amqpKeys>> & { management?: WrittenManagement };

export type ManagementConfig = WrittenManagement & { url: string };

export interface AmqpConfig extends BrokerConfig, Pick<Written, "families" | "tcp_check"> {
  management?: ManagementConfig;
  /**
   * True if the configuration has `url: false`. `url` then holds the management address, which stands for the whole
   * cluster.
   */
  hosted: boolean;
}

/**
 * Builds a default url for another port on the broker's host. The default must not be localhost for a remote broker,
 * because the broker's credentials would then be sent to whatever listens on the gateway's own host.
 */
export function besideBroker(brokerUrl: string, port: number, tlsPort = port): string {
  const { protocol, hostname } = new URL(brokerUrl);
  return protocol === "https:" && !isLocal(brokerUrl) ? `https://${hostname}:${tlsPort}` : `http://${hostname}:${port}`;
}

/** Fills in the default of `management.url` from `url`, or `url` from `management.url` if `url` is false. */
export function addressesOf<Management extends WrittenManagement>(
  { url: written, management }: { url: string | false; management?: Management },
  context: z.RefinementCtx,
): { url: string; hosted: boolean; management: (Management & { url: string }) | undefined } {
  const own = written || management?.url;
  if (own === undefined) {
    context.addIssue({ code: "custom", path: ["url"], message: "is false, so management.url must be given" });
    return z.NEVER;
  }
  return {
    url: own,
    hosted: written === false,
    management: management && { ...management, url: management.url ?? besideBroker(own, 15672, 15671) },
  };
}
