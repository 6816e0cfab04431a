/** A Markdown table, with its columns lined up for a terminal too. */
export function table(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  const widths = head.map((_, column) => Math.max(3, ...[head, ...rows].map((row) => String(row[column]).length)));
  const line = (cells: readonly (string | number)[]) =>
    `| ${cells.map((cell, column) => String(cell).padEnd(widths[column]!)).join(" | ")} |`;
  return [line(head), line(widths.map((width) => "-".repeat(width))), ...rows.map(line)].join("\n");
}

export function figure(value: number, unit = ""): string {
  const digits = Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 3 ? 1 : 2;
  return `${value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}${unit && ` ${unit}`}`;
}

export const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1]!;

export const whole = (value: number): string => Math.round(value).toLocaleString("en");

/** CPU time, followed by the peak RSS in brackets. */
export const cost = ({ cpuMs, rssMib }: { cpuMs: number; rssMib: number }): string =>
  `${figure(cpuMs)} (${whole(rssMib)})`;

/** The gateway's figure, the peer's figure, and their ratio. */
export function ratio(ours: number, peer: number): string {
  return `${figure(ours)} / ${figure(peer)} = ${(ours / peer).toFixed(2)}`;
}
