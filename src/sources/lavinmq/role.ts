import type { Resource } from "../../store/resource.js";
import { isAnswering } from "../shared/committed.js";

/**
 * Whether the node is up and is a leader or a standalone broker. A follower forwards management requests to its leader,
 * so the replies do not describe the follower.
 */
export function isServing(resource: Resource): boolean {
  return (resource.role === "leader" || resource.role === "standalone") && isAnswering(resource);
}
