/** What the broker's first endpoint has found out about the node beside this gateway. */
import { rabbitmqIdentity } from "../../rabbitmq/mapping.js";
import { broker } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";

/** While the first endpoint fails, the store still holds its last values, and nothing may be derived from them. */
export function isAnswering(resource: Resource): boolean {
  return resource.total(broker.up) === 1;
}

/** A LavinMQ follower relays API calls to its leader, so only a node that is seen to serve may report them. */
export function isServing(resource: Resource): boolean {
  return isAnswering(resource) && (resource.role === "leader" || resource.role === "standalone");
}

/** Such as `rabbit@mq-1`. It outlasts a failed collection or two, which does no harm to a name. */
export function rabbitmqNodeName(resource: Resource): string | undefined {
  return resource.samples(rabbitmqIdentity)[0]?.labels.node;
}
