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
