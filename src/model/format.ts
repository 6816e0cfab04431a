const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function formatBytes(bytes: number): string {
  const step = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));
  return `${Number((bytes / 1024 ** step).toFixed(1))} ${BYTE_UNITS[step]}`;
}

export function formatDuration(ms: number): string {
  const [unit, size] =
    ms >= 3_600_000 ? ["h", 3_600_000] : ms >= 60_000 ? ["m", 60_000] : ms >= 1000 ? ["s", 1000] : ["ms", 1];
  return `${Number((ms / size).toFixed(1))}${unit}`;
}

const ELAPSED_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

/**
 * A measured length of time for people to read, such as "45 s", "22 min" or "3 h", rounded down in the largest unit
 * that gives at least 2. `formatDuration` is for settings, which it writes as the configuration does.
 */
export function formatElapsed(ms: number): string {
  const [unit, size] = ELAPSED_UNITS.find(([, size]) => ms >= 2 * size) ?? ELAPSED_UNITS[3];
  return `${Math.floor(Math.max(0, ms) / size)} ${unit}`;
}
