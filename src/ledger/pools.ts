import { Arrivals } from "./arrivals.js";
import { backlogType } from "./backlog.js";
import { balance, balanceType } from "./balance.js";
import { queue } from "./habits.js";
import { earlierType, recent, recentType } from "./recent.js";
import { RecordPool } from "./records.js";

/** The records that a broker's queues have only while they hold messages or have traffic. */
export class Pools {
  readonly backlogs = new RecordPool(backlogType);
  readonly balances = new RecordPool(balanceType);
  readonly recents = new RecordPool(recentType);
  readonly earlier = new RecordPool(earlierType);
  readonly arrivals = new Arrivals();

  /**
   * Points the shared `backlog`, `balance` and `recent` objects at the current queue's data. Where the queue has no
   * such data, the fields read as zeros.
   */
  select(): void {
    this.backlogs.select(queue.backlog);
    this.balances.select(queue.balance);
    this.recents.select(balance.recent);
  }

  closeBacklog(): void {
    queue.backlog = this.backlogs.remove(queue.backlog);
  }

  closeBalance(): void {
    if (!queue.balance) return;
    this.closeRecent();
    this.arrivals.clear(balance.checkpoints);
    queue.balance = this.balances.remove(queue.balance);
  }

  closeRecent(): void {
    this.earlier.remove(recent.earlier);
    balance.recent = this.recents.remove(balance.recent);
  }
}
