import type { Clock } from "../../runtime/clock.js";
import type { Account } from "./request-budget.js";

/**
 * An urgent refresh may exceed the broker's CPU allowance until the excess is this many times the cost of one request.
 */
const MAX_OVERDRAFT = 1.5;

export interface CacheRule<Value> {
  /** How long a cached value is reused. */
  readonly maxAgeMs: number | ((value: Value) => number);
  /**
   * What the cached value depends on, such as the broker's start time. When this changes, the value is fetched again.
   */
  readonly version?: unknown;
  /**
   * If true, an expired value is fetched again even if this kind of request has slightly exceeded its allowance of the
   * broker's CPU time.
   */
  readonly isUrgent?: boolean;
}

/**
 * Caches the latest reply to one request. Concurrent callers share one request, and a failure is never cached. If an
 * `Account` is given, an expired reply is also reused for as long as the requests have exceeded their allowance of the
 * broker's CPU time.
 */
export class Cache<Value> {
  #entry: { value: Value; version: unknown; readMs: number; costMs: number } | undefined;
  #reading: Promise<Value> | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly account?: Account,
  ) {}

  /** The cached value. `undefined` before the first reply, and after a failed request. */
  get latest(): Value | undefined {
    return this.#entry?.value;
  }

  /** Whether `get` would return the cached value instead of making a request. */
  isUsable({ maxAgeMs, version, isUrgent }: CacheRule<Value>): boolean {
    const entry = this.#entry;
    if (!entry) return false;
    const isSameVersion = entry.version === version;
    const ageMs = this.clock.monotonic() - entry.readMs;
    if (isSameVersion && ageMs < (typeof maxAgeMs === "number" ? maxAgeMs : maxAgeMs(entry.value))) return true;
    const allowedDebtMs = isSameVersion && !isUrgent ? 0 : MAX_OVERDRAFT * entry.costMs;
    return (this.account?.debtMs ?? 0) > allowedDebtMs;
  }

  /**
   * @param read Makes the request, and records the request's estimated CPU cost to the broker on the `Account` that it
   * is given.
   */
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
