/** Lists the topic subscriptions of queues, which are Solace's bindings, for the timeline of changes. */
import { solaceInputs } from "../../../catalog/solace.js";
import { nameFilter } from "../../../model/patterns.js";
import type { BindingDefinition, Listing } from "../../../model/topology.js";
import type { Resource } from "../../../store/resource.js";
import { keyOf, type Poll } from "../semp/poll.js";
import { queueSubscriptions } from "../semp/requests.js";
import { findAll, textOf, unescapeXml } from "../xml/element.js";

/**
 * The topic subscriptions are listed whenever their number changes, and also this often, in case one subscription
 * replaced another.
 */
const RELIST_MS = 600_000;
/**
 * A broker with more topic subscriptions than this is not asked for them, and its timeline of changes shows no changes
 * to subscriptions.
 */
const MAX_SUBSCRIPTIONS = 200_000;

export class Subscriptions {
  bindings: Listing<BindingDefinition> | undefined;
  #listed = { count: 0, monotonicMs: -Infinity };

  constructor(private readonly resource: Resource) {}

  readonly collect = async (poll: Poll): Promise<void> => {
    const { clock } = poll.session;
    const count = this.resource.value(solaceInputs.subscriptions);
    if (count === undefined) poll.out.askAgain = true;
    if (count === undefined || count > MAX_SUBSCRIPTIONS || poll.node.v1Refusal) return;
    if (count === this.#listed.count && clock.monotonic() - this.#listed.monotonicMs < RELIST_MS) return;

    const listedMs = clock.now();
    const isIncluded = nameFilter(poll.config.queues);
    // A queue with many subscriptions continues on the next page, which may repeat a subscription, so duplicates are
    // removed by key.
    const found = new Map<string, BindingDefinition>();
    for (const vpn of count === 0 ? [] : poll.vpns().names) {
      const request = queueSubscriptions(vpn, poll.config.page_size);
      const isListed = await poll.pages(
        request,
        (content) => {
          for (const queue of findAll(content, "queues/queue")) {
            const [vhost, destination] = [textOf(queue, "info/message-vpn"), textOf(queue, "name")];
            if (vhost === undefined || destination === undefined || !isIncluded(destination)) continue;
            for (const { raw } of findAll(queue, "subscriptions/subscription/topic")) {
              const binding = {
                vhost,
                destination,
                destinationType: "queue",
                routingKey: unescapeXml(String(raw)),
              } as const;
              // The copy keeps the page's text from staying in memory.
              found.set(keyOf([vhost, destination, binding.routingKey]), structuredClone(binding));
            }
          }
        },
        vpn,
      );
      if (!isListed) return;
    }
    this.bindings = { listedMs, items: [...found.values()] };
    this.#listed = { count, monotonicMs: clock.monotonic() };
  };
}
