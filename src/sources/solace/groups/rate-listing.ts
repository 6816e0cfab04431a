import type { Poll } from "../semp/poll.js";
import type { EndpointListing } from "./endpoint-listing.js";
import { ratesView } from "./endpoint-views.js";
import { FilteredListing } from "./filtered-listing.js";

/**
 * Lists the rates of queues or topic endpoints. An idle queue matches no filter between two full listings, so the
 * listing of depths, which always has every queue, tells whether it exists.
 */
export class RateListing extends FilteredListing {
  constructor(private readonly depths: EndpointListing) {
    super(depths.kind, ratesView, depths.rows);
  }

  protected override async tryUpdate(poll: Poll): Promise<boolean> {
    const { rows, depths } = this;
    for (const { endpoint } of depths.rows.values()) if (endpoint.wanted && !rows.has(endpoint.key)) this.listSooner();
    if (!(await super.tryUpdate(poll))) return false;
    // There are no depths if they are turned off, or have not been listed yet.
    if (depths.rows.size === 0) return true;
    for (const row of rows.values())
      if (!depths.rows.has(row.endpoint.key) && !ratesView.isActive(row)) this.remove(row);
    return true;
  }
}
