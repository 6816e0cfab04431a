/** What a counter has gained since it was `before`. One that has fallen was reset, and has counted from zero. */
export function increaseOf(value: number, before: number): number {
  return value >= before ? value - before : value;
}
