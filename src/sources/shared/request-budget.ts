/**
 * Limits the CPU time that the gateway's requests cost one broker. The gateway cannot measure that time, so each request
 * is charged an estimate from the broker's cost model. Elapsed time would be a poor estimate, because it includes the
 * network and whatever else keeps the broker busy.
 *
 * Each kind of request has an account. A request is paid from the budget's savings, and what those do not cover becomes
 * the account's debt. The budget's income repays the accounts that are in debt in proportion to their weights, and is
 * saved when none is. A caller that can wait does so while its account is in debt. A small broker is therefore never
 * made to wait, and on a large broker no kind of request can starve another.
 */
import type { Clock } from "../../runtime/clock.js";

/** The share of one core that scrapes and API requests may cost together. It leaves room for error below 1%. */
const CORE_SHARE = 0.009;
/**
 * The broker's CPU time that API requests may always use in each collection interval, even if the scrapes alone exceed
 * `CORE_SHARE` or the interval is very short.
 */
const MIN_INCOME_MS = 20;
/** Unused CPU allowance is carried over, up to the allowance of this many collection intervals. */
const MAX_SAVED_ROUNDS = 4;

/** Tracks the CPU time that one kind of request costs the broker. All amounts are in milliseconds. */
export interface Account {
  charge(costMs: number): void;
  /**
   * How far these requests have exceeded their allowance of the broker's CPU time. Requests that can wait do so until
   * it is back to 0.
   */
  readonly debtMs: number;
}

interface Balance {
  readonly weight: number;
  debtMs: number;
}

export class RequestBudget {
  readonly #inDebt = new Set<Balance>();
  #savedMs = Infinity;
  #settledAt: number;

  /**
   * @param scrapeCostMs The broker's CPU time for the Prometheus scrapes of one interval. Scrapes are never delayed, so
   * API requests get only the allowance that the scrapes leave.
   */
  constructor(
    private readonly clock: Clock,
    private readonly intervalMs: number,
    private readonly scrapeCostMs: () => number,
  ) {
    this.#settledAt = clock.monotonic();
  }

  /**
   * Creates the cost tracker for one kind of request. `weight` is its share of the CPU allowance while other kinds of
   * request have overspent too.
   */
  open(weight = 1): Account {
    const balance: Balance = { weight, debtMs: 0 };
    const debtMs = (): number => {
      if (balance.debtMs > 0) this.#settle();
      return balance.debtMs;
    };
    return {
      charge: (costMs) => this.#charge(balance, costMs),
      get debtMs() {
        return debtMs();
      },
    };
  }

  #charge(balance: Balance, costMs: number): void {
    this.#settle();
    const paidMs = Math.min(costMs, this.#savedMs);
    this.#savedMs -= paidMs;
    balance.debtMs += costMs - paidMs;
    if (balance.debtMs > 0) this.#inDebt.add(balance);
  }

  /**
   * Shares out the CPU allowance that has accrued since the last call among the kinds of request that have overspent,
   * and saves the rest.
   */
  #settle(): void {
    const now = this.clock.monotonic();
    const perRoundMs = Math.max(MIN_INCOME_MS, CORE_SHARE * this.intervalMs - this.scrapeCostMs());
    let incomeMs = (perRoundMs * (now - this.#settledAt)) / this.intervalMs;
    this.#settledAt = now;

    // The kinds of request that have overspent least for their weight come first, so that the allowance which they do
    // not need goes to the others.
    const balances = [...this.#inDebt].sort((a, b) => a.debtMs / a.weight - b.debtMs / b.weight);
    let weights = balances.reduce((sum, { weight }) => sum + weight, 0);
    for (const balance of balances) {
      const repaidMs = Math.min(balance.debtMs, (incomeMs * balance.weight) / weights);
      balance.debtMs -= repaidMs;
      incomeMs -= repaidMs;
      weights -= balance.weight;
      if (balance.debtMs === 0) this.#inDebt.delete(balance);
    }
    this.#savedMs = Math.min(MAX_SAVED_ROUNDS * perRoundMs, this.#savedMs + Math.max(0, incomeMs));
  }
}
