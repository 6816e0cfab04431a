/**
 * Matches `$1`, `${1}`, `$name`, `${name}` or `$$`. A bare name is as long as possible, so `$1_x` means the group
 * `1_x`.
 */
export const REFERENCE = /\$(?:\$|([\p{L}\p{Nd}_]+)|\{([\p{L}\p{Nd}_]+)\})/gu;
const INDEX = /^(?:0|[1-9]\d*)$/;

/** Fills in a template as Go does: an unknown or unmatched group is empty, and any other `$` is kept. */
export function expand(
  template: string,
  groups: readonly (string | null)[],
  indexes: Readonly<Record<string, number>>,
): string {
  return template.replace(REFERENCE, (_, bare?: string, braced?: string) => {
    const name = bare ?? braced;
    if (name === undefined) return "$";
    return groups[INDEX.test(name) ? Number(name) : Object.hasOwn(indexes, name) ? indexes[name]! : -1] ?? "";
  });
}
