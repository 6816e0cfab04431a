/** What the management API tells of clients, and how several connections make one culprit. */
import type { Culprit } from "../../../model/culprit.js";
import { numberAt, textAt } from "./api.js";
import type { Item } from "../../shared/json-list.js";

export interface Connection {
  /** The broker's name for it. */
  readonly id: string;
  /** What the client calls itself. */
  readonly name: string | undefined;
  readonly user: string | undefined;
  readonly host: string | undefined;
  readonly port: number | undefined;
  readonly node: unknown;
  readonly openedMs: number | undefined;
}

type Figures = Omit<Culprit, "name" | "user" | "address">;

/** What speaks against one connection. */
export interface Charge {
  readonly connection: Connection;
  readonly figures: Figures;
  /** Ranks the culprits. Those of one client are added up. */
  readonly weight: number;
}

const MAX_CULPRITS = 5;
/** What is searched of a name, which bounds the time that takes. */
const LONGEST_NAME = 200;
/** The parts of a name that a client library makes up for each connection: counters, hashes and ids. */
const MADE_UP = /\b(?=[a-f]*\d)[0-9a-f]{4,}(?:-[0-9a-f]{4,})*\b|\d+/gi;

/** Reads an item of `/api/connections`, or the few details that another list gives of a connection. */
export function connectionOf(item: unknown, user = textAt(item, "user")): Connection {
  const id = textAt(item, "name") ?? "";
  const own = (key: string): string | undefined => textAt(item, key) ?? textAt(item, "client_properties", key);
  const [, host, port] = /^(\S+):(\d+) -> /.exec(id) ?? [];
  return {
    id,
    name: own("user_provided_name") ?? own("connection_name") ?? own("client_id") ?? own("container_id"),
    user,
    host: textAt(item, "peer_host") ?? host,
    port: numberAt(item, "peer_port") ?? (port === undefined ? undefined : Number(port)),
    node: (item as Item | undefined)?.node,
    openedMs: numberAt(item, "connected_at"),
  };
}

/**
 * The worst clients first. Connections of one user and host under one name are one client.
 * @param loosely Names that differ only in their numbers count as one, too.
 */
export function culpritsOf(charges: readonly Charge[], loosely = false): Culprit[] {
  const clients = new Map<string, { connections: Set<Connection>; figures: Figures; weight: number; name?: string }>();
  for (const { connection, figures, weight } of charges) {
    const name = loosely ? connection.name?.slice(0, LONGEST_NAME).replace(MADE_UP, "*") : connection.name;
    const key = JSON.stringify([name, connection.user, connection.host]);
    const client = clients.get(key) ?? { connections: new Set(), figures: {}, weight: 0, name };
    clients.set(key, client);
    client.connections.add(connection);
    client.weight += weight;
    for (const [figure, value] of Object.entries(figures) as [keyof Figures, number][]) {
      client.figures[figure] = (client.figures[figure] ?? 0) + value;
    }
  }
  return [...clients.values()]
    .sort((a, b) => b.weight - a.weight)
    .slice(0, MAX_CULPRITS)
    .map(({ connections, figures, name: shared }) => {
      const all = [...connections];
      const [{ id, name, user, host, port }] = all as [Connection];
      const isOne = all.every((other) => other.id === id);
      return {
        name: (all.every((other) => other.name === name) ? name : shared) ?? (isOne ? id : (host ?? id)),
        user,
        address: isOne && host !== undefined && port !== undefined ? `${bracketed(host)}:${port}` : host,
        ...figures,
      };
    });
}

function bracketed(host: string): string {
  return host.includes(":") && !host.startsWith("[") ? `[${host}]` : host;
}
