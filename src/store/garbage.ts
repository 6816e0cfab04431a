/** What has vanished is freed once it is this share of what is in use, and more than the slack. */
const GARBAGE_SHARE = 0.5;
export const SLACK = { entries: 256, bytes: 1 << 20 } as const;

export function hasOutgrown(size: number, inUse: number, slack: number = SLACK.entries): boolean {
  return size > inUse * (1 + GARBAGE_SHARE) + slack;
}
