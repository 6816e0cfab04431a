import type { Resource } from "../../store/resource.js";
import { isAnswering } from "../shared/committed.js";

/**
 * Whether the node answers as a leader or on its own. A follower relays API requests to its leader, so their answers do
 * not describe the follower.
 */
export function isServing(resource: Resource): boolean {
  return (resource.role === "leader" || resource.role === "standalone") && isAnswering(resource);
}
