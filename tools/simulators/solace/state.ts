/** The state of the simulated broker, which a test may change while it runs. Keys with dashes are SEMP field names. */
import type { SempRequest, Xml } from "./xml.js";

type Flows = Record<"ingress" | "egress" | "ingressBytes" | "egressBytes", number>;
/** Messages and bytes a second. `average` overrides any of them for the one-minute averages. */
export type Rates = Flows & { average?: Partial<Flows> };
type Given<Made> = Partial<Omit<Made, "rates">> & { rates?: Partial<Rates> };

const rates = (given: Partial<Rates> = {}): Rates => ({
  ingress: 0,
  egress: 0,
  ingressBytes: 0,
  egressBytes: 0,
  ...given,
});

/** A queue or topic endpoint. `info` and `stats` override fields of the detail and stats replies. */
export interface Queue extends Record<"depth" | "unacked" | "bytes" | "quotaMb" | "consumers" | "spooled", number> {
  name: string;
  vpn: string;
  /** The most `bytes` that any reply has shown. */
  peakBytes: number;
  /** Its consumers, by the client's name. */
  flows: { client: string; unacked: number; acked?: number }[];
  /** Its topic subscriptions. */
  topics: string[];
  info: Xml;
  stats: Xml;
  rates: Rates;
}

export function queue(name: string, more: Given<Queue> = {}): Queue {
  const made = { name, vpn: "default", depth: 0, unacked: 0, bytes: 0, quotaMb: 5000, consumers: 1, spooled: 0 };
  return { ...made, peakBytes: 0, flows: [], topics: [], info: {}, stats: {}, ...more, rates: rates(more.rates) };
}

/** What the broker counts for a client, a VPN or all clients. Discards are by field: `{ "transmit-congestion": 3 }`. */
export interface Traffic extends Record<"received" | "sent" | "receivedBytes" | "sentBytes", number> {
  ingressDiscards: Record<string, number>;
  egressDiscards: Record<string, number>;
  rates: Rates;
}

function traffic(more: Given<Traffic> = {}): Traffic {
  const made = { received: 0, sent: 0, receivedBytes: 0, sentBytes: 0, ingressDiscards: {}, egressDiscards: {} };
  return { ...made, ...more, rates: rates(more.rates) };
}

export interface Client extends Traffic, Record<"name" | "vpn" | "username" | "address" | "router", string> {
  slow: boolean;
  uptimeSeconds: number;
  /** Overrides fields of its `D-1` egress buffer. */
  buffer: Xml;
}

export function client(name: string, more: Given<Client> = {}): Client {
  const made = { name, vpn: "default", username: "app", address: "192.0.2.10:40000", router: "primary" };
  return { ...made, slow: false, uptimeSeconds: 3600, buffer: {}, ...more, ...traffic(more) };
}

export interface Vpn extends Traffic {
  name: string;
  enabled: boolean;
  up: boolean;
  quotaMb: number;
  /** Overrides fields of the VPN's spool reply. */
  spool: Xml;
  replication?: { role: "active" | "standby"; up: boolean; eligible?: boolean; messages?: number };
  /** The state of its config-sync table. */
  table?: string;
}

export function vpn(name: string, more: Given<Vpn> = {}): Vpn {
  return { name, enabled: true, up: true, quotaMb: 1500, spool: {}, ...more, ...traffic(more) };
}

export interface Link extends Traffic {
  kind: "bridge" | "dmr" | "rdp" | "kafkaSender" | "kafkaReceiver";
  name: string;
  vpn: string;
  enabled: boolean;
  up: boolean;
  /** Whether the link has all of its queues, channels, consumers or bindings. */
  whole: boolean;
  reason: string;
  /** When its client certificate expires. */
  certificateEndMs?: number;
  /** Overrides fields of its SEMP v1 reply. */
  fields: Xml;
}

export function link(kind: Link["kind"], name: string, more: Given<Link> = {}): Link {
  const made = { kind, name, vpn: "default", enabled: true, up: true, whole: true, reason: "", fields: {} };
  return { ...made, ...more, ...traffic(more) };
}

const healthyHardware = () => ({
  bladeUp: true,
  mateLink: "Ok",
  diskPath: "Online",
  disk: "up",
  diskUsedPercent: 20,
  powerModule: "OK",
  fan: "OK",
  /** How many of the link aggregation's two members work. */
  members: 2,
  alarms: [] as string[],
});

/** The reply to send in place of the usual one: XML or an HTTP status. `undefined` sends the usual reply. */
type Interception = string | Buffer | number | undefined | void;

const defaults = () => ({
  role: "standalone" as "active" | "standby" | "monitor" | "standalone",
  platform: "software" as "software" | "appliance",
  /** The configured `active-standby-role`, `Primary` or `Backup`. It does not say which node is active. */
  part: "Primary",
  mode: "Active/Standby",
  uptimeSeconds: 86_400,
  redundancyUp: true,
  mateLinkUp: true,
  configSyncUp: true,
  /** Override fields of the spool's detail, such as `"spool-files-utilization-percentage": "91.5"`. */
  spool: {} as Xml,
  /** Override fields of the spool's stats, such as `"total-ttl-expired-discard-messages": 7`. */
  spoolStats: {} as Xml,
  /** The set and clear percentages of every limit. */
  thresholds: { set: 80, clear: 60 },
  vpns: [vpn("default")],
  queues: [] as Queue[],
  topicEndpoints: [] as Queue[],
  clients: [] as Client[],
  links: [] as Link[],
  replayLogs: [] as Queue[],
  /** When the server's certificate expires, and then each of its chain. */
  certificateEndsMs: [] as number[],
  /** Oldest first. */
  unmatchedTopics: [] as { time: string; topic: string; client?: string; username?: string; vpn?: string }[],
  /** The credentials that the simulator requires. Without them, every request is accepted. */
  login: undefined as { username?: string; password?: string; token?: string } | undefined,
  /** Limits the account to these VPNs. */
  visibleVpns: undefined as string[] | undefined,
  /** Every SEMP v1 request gives `permission-error`. */
  refusesV1: false,
  /** Commands that give `parse-error`, by their first element, such as `config-sync`; or `v2`, or `kafka`. */
  lacks: [] as string[],
  intercept: undefined as ((request: SempRequest) => Interception | Promise<Interception>) | undefined,
});

export type State = ReturnType<typeof defaults> & { traffic: Traffic; hardware: ReturnType<typeof healthyHardware> };
export type Options = Partial<ReturnType<typeof defaults>> & {
  traffic?: Given<Traffic>;
  hardware?: Partial<State["hardware"]>;
};

export function initialState(options: Options = {}): State {
  return {
    ...defaults(),
    ...options,
    traffic: traffic(options.traffic),
    hardware: { ...healthyHardware(), ...options.hardware },
  };
}
