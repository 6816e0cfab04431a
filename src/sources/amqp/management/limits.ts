/** Compares the connections, channels and queues of each vhost and user with the limits that are set for them. */
import { broker } from "../../../catalog/broker.js";
import { markIncomplete } from "../../../catalog/checks.js";
import type { Collection } from "../../../store/collection.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import { utilization } from "../dialect.js";
import type { Call } from "../../shared/json-api.js";
import type { ClientApi } from "./client-api.js";
import { groupBy, type Connection, type Connections } from "./client-lists.js";
import type { QueueWatcher } from "./queues.js";
import { REFUSAL_MAX_AGE_MS, type ApiCache, type ManagementSource } from "./source.js";

/**
 * The most users for whom the `connection_channels` limit is exported. It bounds the number of series on a broker that
 * has a user for each device.
 */
const MAX_USERS = 100;

/**
 * The items of `/api/vhost-limits` or `/api/user-limits`, or `undefined` if the broker does not show that list to the
 * management user.
 */
type Limits = Item[] | undefined;

export class ClientLimits {
  readonly #ofVhosts: ApiCache<Limits>;
  readonly #ofUsers: ApiCache<Limits>;

  constructor(
    private readonly source: ManagementSource,
    private readonly api: ClientApi,
    private readonly queues: QueueWatcher,
  ) {
    this.#ofVhosts = source.cache();
    this.#ofUsers = source.cache();
  }

  async report(call: Call, out: Collection, { byId }: Connections): Promise<void> {
    const connections = [...byId.values()];
    this.#reportVhosts(out, await this.#list(call, this.#ofVhosts, "/api/vhost-limits"), connections);
    if (this.api.hasUserLimits)
      reportUsers(out, await this.#list(call, this.#ofUsers, "/api/user-limits"), connections);

    // A connection that is allowed one channel always uses it, which is no fault. RabbitMQ 3 lists MQTT and STOMP
    // connections in this way.
    const own = connections.filter(({ node, maxChannels }) => this.api.isHere(node) && maxChannels !== 1);
    const fullest = [...groupBy(own, ({ user }) => user)].map(([user, ofUser]) => ({
      user,
      share: ofUser.reduce((max, one) => Math.max(max, utilization(one.channels, one.maxChannels) ?? -1), -1),
    }));
    for (const { user, share } of fullest.sort((a, b) => b.share - a.share).slice(0, MAX_USERS)) {
      if (share >= 0) out.add(broker.limitUtilization, share, { limit: "connection_channels", user });
    }
  }

  async #list(call: Call, cache: ApiCache<Limits>, path: string): Promise<Item[]> {
    const maxAgeMs = (limits: Limits): number => (limits ? this.source.slowMs : REFUSAL_MAX_AGE_MS);
    return (await cache.get(call, { maxAgeMs }, (charged) => charged.list(path, [401, 403, 404]))) ?? [];
  }

  #reportVhosts(out: Collection, limits: readonly Item[], connections: readonly Connection[]): void {
    if (limits.length === 0) return;
    const { listing } = this.queues;
    const byVhost = groupBy(connections, ({ vhost }) => vhost);
    for (const item of limits) {
      const vhost = textAt(item, "vhost");
      if (vhost === undefined || !this.queues.watchesVhost(vhost)) continue;
      const [maxConnections, maxQueues] = [limitOf(item, "connections"), limitOf(item, "queues")];
      const connectionShare = utilization(byVhost.get(vhost)?.length ?? 0, maxConnections);
      out.add(broker.limitUtilization, connectionShare, { limit: "vhost_connections", vhost });
      if (listing && !listing.definitions?.hiddenVhosts?.has(vhost)) {
        out.add(broker.limitUtilization, utilization(listing.sizeOf(vhost), maxQueues), {
          limit: "vhost_queues",
          vhost,
        });
      } else if (maxQueues !== undefined) markIncomplete(out, broker.limitUtilization, "a list of the vhost's queues");
    }
  }
}

function reportUsers(out: Collection, limits: readonly Item[], connections: readonly Connection[]): void {
  const byUser = groupBy(limits.length > 0 ? connections : [], ({ user }) => user);
  for (const item of limits) {
    const user = textAt(item, "user");
    if (user === undefined) continue;
    const own = byUser.get(user) ?? [];
    const channels = own.reduce((sum, connection) => sum + (connection.channels ?? 0), 0);
    out.add(broker.limitUtilization, utilization(own.length, limitOf(item, "connections")), {
      limit: "user_connections",
      user,
    });
    out.add(broker.limitUtilization, utilization(channels, limitOf(item, "channels")), {
      limit: "user_channels",
      user,
    });
  }
}

function limitOf(item: Item, what: string): number | undefined {
  return numberAt(item, "value", `max-${what}`);
}
