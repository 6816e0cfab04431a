import { broker } from "../../catalog/broker.js";
import type { Resource } from "../../store/resource.js";

/** While the first endpoint fails, the store still holds its last values, and nothing may be derived from them. */
export function isAnswering(resource: Resource): boolean {
  return resource.value(broker.up) === 1;
}
