import * as z from "zod";
import { brokerKeys } from "../../broker-config.js";
import { oauth2, type Oauth2Config } from "../../../schema/login.js";
import { remoteKeys } from "../../../schema/remote.js";
import { count, interval, secret, text, url } from "../../../schema/values.js";

const oauth = z.strictObject({
  token_url: url.describe("The token endpoint of the identity provider."),
  client_id: text.describe("The OAuth client."),
  client_secret: secret.describe("The OAuth client's secret."),
  client_auth: z
    .enum(["basic", "body"])
    .default("basic")
    .describe("How the provider takes the id and secret: as basic authentication, or in the request body."),
  scope: text.optional().describe("Scopes to ask for, separated by spaces."),
  issuer: text.optional().describe("Picks the broker's OAuth profile, where it has several and no default."),
  tls: remoteKeys.tls,
  timeout: remoteKeys.timeout,
});

const intervalOrOff = z.union([z.literal(false), interval]);
const often = (what: string) => intervalOrOff.optional().describe(`${what} Default: the broker's \`interval\`.`);
const seldom = (every: string, what: string) => intervalOrOff.prefault(every).describe(what);
const never = (what: string) => intervalOrOff.default(false).describe(what);

const intervals = z.strictObject({
  vpns: often("Each VPN's state, client traffic, spool and limits."),
  queues: often("Depth, consumers and limits of each queue and topic endpoint."),
  queue_stats: seldom("1m", "Counters and discards of each queue and topic endpoint."),
  queue_rates: seldom("1m", "Rates of each queue and topic endpoint."),
  queue_flows: seldom("1m", "What each consumer holds, for the 20 queues with the most unacknowledged messages."),
  queue_subscriptions: seldom(
    "1m",
    "The queues' topic subscriptions. They are listed only if their number has changed, and every 10 minutes.",
  ),
  clients: seldom("1m", "Rates, counters and discards of each client."),
  client_buffers: seldom("1m", "Egress buffers of each client."),
  spool_stats: seldom("3m", "The spool's counters and discards. Solace advises a few minutes."),
  unmatched_topics: seldom("1m", "The log of topics that had no subscription."),
  platform: seldom("1m", "Hardware, alarms, interfaces, disks, memory, config-sync tables and the node's own limits."),
  links: often("The state of bridges, replication, DMR links and REST delivery points."),
  link_stats: seldom("1m", "Their traffic and discards."),
  kafka: seldom("1m", "Kafka senders and receivers."),
  certificates: seldom("3m", "When the broker's and the bridges' certificates expire."),
  replay_logs: seldom("1m", "The size and state of each replay log."),
  client_profiles: seldom("3m", "The users and limits of each client profile."),
  client_connections: never("TCP queues, round trip and retransmits of each client."),
  client_flows: never("Each client's guaranteed flows, and the endpoints that it is bound to."),
  mqtt_sessions: never("The state and subscriptions of each MQTT session."),
});

const clients = z.strictObject({
  max: count.default(100).describe("Export this many clients singly: slow subscribers first, then the busiest."),
});

export const solace = z
  .strictObject({
    type: z.literal("solace"),
    url: url.default("http://127.0.0.1:8080").describe("The SEMP port."),
    ...brokerKeys,
    oauth: oauth.optional().describe("Like `oauth2`, for a broker that needs an `issuer` to select its OAuth profile."),
    intervals: intervals.prefault({}).describe("How often to ask for each group. `false` turns a group off."),
    clients: clients.prefault({}).describe("Which clients get series of their own."),
    max_unmatched_topics: count.default(20).describe("Export this many of the topics that had no subscription."),
    requests_per_second: count
      .min(1)
      .default(8)
      .describe("The most SEMP requests a second. Solace supports 10, from all pollers together."),
    page_size: count.min(1).default(100).describe("Queues, clients or VPNs in one reply."),
    max_pages: count.min(1).default(10_000).describe("The most pages of one listing."),
  })
  .refine((broker) => !broker.oauth || (broker.username === undefined && broker.bearer_token === undefined), {
    path: ["oauth"],
    message: "oauth cannot be combined with username or bearer_token",
  });

export type SolaceConfig = z.output<typeof solace>;

/** Solace's `oauth` section is `oauth2` under other key names, plus the `issuer` that selects the broker's profile. */
export function asOauth2({ scope, issuer, tls, timeout, ...client }: z.output<typeof oauth>): Oauth2Config {
  return {
    ...oauth2.parse({ ...client, scopes: scope ? [scope] : [], tls_config: tls }),
    timeout,
    tokenPrefix: issuer && `~${Buffer.from(issuer).toString("base64").replace(/=+$/, "")}~`,
  };
}
