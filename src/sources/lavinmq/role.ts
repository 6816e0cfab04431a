import type { Resource } from "../../store/resource.js";
import { isAnswering } from "../shared/committed.js";

/** A follower relays API calls to its leader, so only a node that is seen to serve may report them. */
export function isServing(resource: Resource): boolean {
  return (resource.role === "leader" || resource.role === "standalone") && isAnswering(resource);
}
