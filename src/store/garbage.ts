/** Vanished entries are freed when they exceed this share of the entries in use, plus `SLACK`. */
const GARBAGE_SHARE = 0.5;
export const SLACK = { entries: 256, bytes: 1 << 20 } as const;

export function hasOutgrown(size: number, inUse: number, slack: number = SLACK.entries): boolean {
  return size > inUse * (1 + GARBAGE_SHARE) + slack;
}
