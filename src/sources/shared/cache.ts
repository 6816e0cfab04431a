import type { Clock } from "../../runtime/clock.js";
import type { Account } from "./request-budget.js";

/** A change of version may renew an answer until the account owes this many times the cost of one reading. */
const MAX_OVERDRAFT = 1.5;

export interface CacheRule<Value> {
  /** How long an answer is reused. */
  readonly maxAgeMs: number | ((value: Value) => number);
  /** What the answer depends on, such as the broker's start time. An answer of another version is not reused. */
  readonly version?: unknown;
  /** An expired answer is renewed even while the account is in debt, as it is for a change of version. */
  readonly isUrgent?: boolean;
}

/**
 * Keeps the latest answer to one request. Concurrent callers share one request, and a failure is never kept. With an
 * account, an expired answer is also reused for as long as the account is in debt.
 */
export class Cache<Value> {
  #entry: { value: Value; version: unknown; readMs: number; costMs: number } | undefined;
  #reading: Promise<Value> | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly account?: Account,
  ) {}

  /** `undefined` before the first answer, and after a failure. */
  get latest(): Value | undefined {
    return this.#entry?.value;
  }

  /** Whether `get` would return the kept answer. */
  isUsable({ maxAgeMs, version, isUrgent }: CacheRule<Value>): boolean {
    const entry = this.#entry;
    if (!entry) return false;
    const isSameVersion = entry.version === version;
    const ageMs = this.clock.monotonic() - entry.readMs;
    if (isSameVersion && ageMs < (typeof maxAgeMs === "number" ? maxAgeMs : maxAgeMs(entry.value))) return true;
    const allowedDebtMs = isSameVersion && !isUrgent ? 0 : MAX_OVERDRAFT * entry.costMs;
    return (this.account?.debtMs ?? 0) > allowedDebtMs;
  }

  /** @param read Makes the request, and charges its cost to the account that it is given. */
  async get(rule: CacheRule<Value>, read: (account: Account) => Promise<Value>): Promise<Value> {
    if (this.isUsable(rule)) return this.#entry!.value;
    return (this.#reading ??= this.#renew(rule.version, read).finally(() => (this.#reading = undefined)));
  }

  async #renew(version: unknown, read: (account: Account) => Promise<Value>): Promise<Value> {
    const { account } = this;
    const readMs = this.clock.monotonic();
    let costMs = 0;
    try {
      const value = await read({
        charge(chargedMs) {
          costMs += chargedMs;
          account?.charge(chargedMs);
        },
        get debtMs() {
          return account?.debtMs ?? 0;
        },
      });
      this.#entry = { value, version, readMs, costMs };
      return value;
    } catch (error) {
      this.#entry = undefined;
      throw error;
    }
  }
}
