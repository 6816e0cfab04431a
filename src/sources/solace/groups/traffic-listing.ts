import type { Poll } from "../semp/poll.js";
import { EndpointListing, type EndpointRow, type View } from "./endpoint-listing.js";
import { SLOT } from "./endpoint-views.js";

/** The short listing rounds a queue's peak usage to six digits, so only a fall below this share of it is real. */
const ROUNDED_SHARE = 0.999;

/**
 * Lists the counters or the rates of queues or topic endpoints. An idle queue keeps its last values between two full
 * listings, so the listing of depths, which always has every queue, tells whether it is still the same queue.
 */
export class TrafficListing extends EndpointListing {
  constructor(
    private readonly depths: EndpointListing,
    view: View,
  ) {
    super(depths.kind, view);
  }

  override async read(poll: Poll): Promise<void> {
    if (this.#lacksQueue()) this.listSooner();
    await super.read(poll);
    // There are no depths if they are turned off, or have not been listed yet.
    if (this.depths.rows.size === 0) return;
    await poll.forEach(this.rows.values(), (row) => {
      const depthRow = this.depths.rows.get(row.key);
      if (!row.isFresh && !isSameQueue(row, depthRow)) this.rows.delete(row.key);
      row.depthRow = depthRow;
      row.peakBytes = depthRow?.values[SLOT.peak] ?? NaN;
    });
  }

  #lacksQueue(): boolean {
    for (const depthRow of this.depths.rows.values()) {
      if (!depthRow.wanted) continue;
      const row = this.rows.get(depthRow.key);
      if (!row || !isSameQueue(row, depthRow)) return true;
    }
    return false;
  }
}

/**
 * Whether a row's values belong to the queue that now has its name. A queue was declared again if a listing of depths
 * lacked it, or if its peak usage has fallen. The peak also falls when an operator clears the queue's counters.
 */
function isSameQueue(row: EndpointRow, depthRow: EndpointRow | undefined): boolean {
  if (!depthRow || (row.depthRow ?? depthRow) !== depthRow) return false;
  return !(depthRow.values[SLOT.peak]! < row.peakBytes * ROUNDED_SHARE);
}
