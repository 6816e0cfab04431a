/**
 * A table frees the entries of series that have disappeared when they exceed this share of the entries still in use,
 * plus the fixed allowance `SLACK`.
 */
const GARBAGE_SHARE = 0.5;
export const SLACK = { entries: 256, bytes: 1 << 20 } as const;

export function hasOutgrown(size: number, inUse: number, slack: number = SLACK.entries): boolean {
  return size > inUse * (1 + GARBAGE_SHARE) + slack;
}
