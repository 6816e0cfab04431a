/** Names the clients behind a fault, by joining the management API's lists of consumers, channels and connections. */
import { broker } from "../../../catalog/broker.js";
import type { Culprit, Inquiry } from "../../../model/culprit.js";
import type { Labels } from "../../../model/metric.js";
import type { SourceContext } from "../../source.js";
import { queueKey } from "../../shared/queue-name.js";
import { numberAt, textAt, type Call } from "./api.js";
import { KeptLists, type ClientApi, type Lists } from "./client-lists.js";
import { connectionOf, culpritsOf, type Charge } from "./clients.js";

const MINUTE_MS = 60_000;
/**
 * A client that connects for each message shows one connection at a time, but a very young one. So while the node
 * takes this many, a connection counts as often as its age goes into a minute.
 */
const CHURN_PER_SECOND = 1;
const YOUNGEST_MS = 100;
/** Tags that the broker or a library makes up, and that name nobody. */
const MADE_UP_TAG = /^(?:amq\.ctag|ctag\d|\d+$|mqtt$)/;

export class Culprits {
  readonly #lists: KeptLists;

  constructor(
    private readonly api: ClientApi,
    private readonly context: Pick<SourceContext, "resource" | "clock">,
  ) {
    this.#lists = new KeptLists(api, context.clock);
  }

  async find(call: Call, inquiries: readonly Inquiry[]): Promise<Culprit[][]> {
    const lists = this.#lists.open(call);
    const answers: Culprit[][] = [];
    for (const { suspicion, labels } of inquiries) {
      if (suspicion === "connections") answers.push(culpritsOf(await this.#connectors(lists), true));
      else if (suspicion === "publishing") answers.push(culpritsOf(await publishers(lists)));
      else {
        // Where the broker knows no offsets, a reader that falls behind shows by what it has not acknowledged.
        const lagging = suspicion === "lag" ? await laggards(lists, labels) : [];
        answers.push(culpritsOf(lagging.length > 0 ? lagging : await this.#holders(lists, labels)));
      }
    }
    return answers;
  }

  async #connectors(lists: Lists): Promise<Charge[]> {
    const { byId, listedMs } = await lists.connections();
    const [opened] = this.context.resource.columns(broker.connectionsOpened);
    const elapsedMs = opened ? opened.timeMs - (opened.previousTimeMs ?? NaN) : NaN;
    const isChurning = opened && ((opened.value(0) - opened.previous(0)) * 1000) / elapsedMs >= CHURN_PER_SECOND;
    return [...byId.values()]
      .filter(({ node }) => this.api.isHere(node))
      .map((connection) => {
        const ageMs = Math.max(YOUNGEST_MS, listedMs - (connection.openedMs ?? 0));
        const isNew = ageMs < MINUTE_MS;
        return {
          connection,
          figures: { connections: 1, opened: Number(isNew) },
          weight: isNew && isChurning ? MINUTE_MS / ageMs : 1,
        };
      });
  }

  async #holders(lists: Lists, { vhost, queue }: Labels): Promise<Charge[]> {
    const channels = await lists.channels();
    const isOne = vhost !== undefined && queue !== undefined;
    const consumers = await lists.consumers();
    const names = isOne ? (consumers.channelsOf.get(queueKey({ vhost, name: queue })) ?? []) : channels.keys();
    // Counts are by channel, which may consume from other queues too.
    const held = (isOne && this.context.resource.value(broker.queueUnacked, { vhost, queue })) || Infinity;
    const charges: Charge[] = [];
    for (const name of names) {
      const channel = channels.get(name);
      if (!channel?.unacked) continue;
      const all = consumers.byChannel.get(name) ?? [];
      const own = isOne ? all.filter((one) => one.vhost === vhost && one.name === queue) : all;
      const prefetch = own.reduce((sum, one) => sum + one.prefetch, 0);
      const unacked = own.length < all.length ? Math.min(channel.unacked, prefetch, held) : channel.unacked;
      const connection = await lists.whole(channel.connection);
      const tag = own.find((one) => one.tag !== undefined && !MADE_UP_TAG.test(one.tag))?.tag;
      // A busy consumer holds its prefetch too, but only for a moment.
      const weight = unacked / (1 + channel.ackRate);
      charges.push({ connection: { ...connection, name: connection.name ?? tag }, figures: { unacked }, weight });
    }
    return charges;
  }
}

/** While publishers are blocked their rates are zero, so the mean over each connection's life counts as well. */
async function publishers(lists: Lists): Promise<Charge[]> {
  const charges: Charge[] = [];
  for (const { connection: known, published, publishRate } of (await lists.channels()).values()) {
    if (published === 0) continue;
    const connection = await lists.whole(known);
    const ageMs = Math.max(MINUTE_MS, (await lists.connections()).listedMs - (connection.openedMs ?? 0));
    const figures = { published, ...(publishRate > 0 && { publishRate }) };
    charges.push({ connection, figures, weight: Math.max(publishRate, (published * 1000) / ageMs) });
  }
  return charges;
}

async function laggards(lists: Lists, { vhost, queue }: Labels): Promise<Charge[]> {
  const charges: Charge[] = [];
  for (const item of await lists.streamConsumers()) {
    const lag = numberAt(item, "offset_lag");
    const isOfQueue = textAt(item, "queue", "name") === queue && textAt(item, "queue", "vhost") === vhost;
    // A single active consumer's stand-ins are not meant to read.
    if (!lag || item.active === false || (queue !== undefined && !isOfQueue)) continue;
    const connection = await lists.whole(connectionOf(item.connection_details));
    charges.push({ connection, figures: { lag }, weight: lag });
  }
  return charges;
}
