/** A Markdown table, with its columns lined up for a terminal too. */
export function table(head, rows) {
  const widths = head.map((_, column) => Math.max(3, ...[head, ...rows].map((row) => String(row[column]).length)));
  const line = (cells) => `| ${cells.map((cell, column) => String(cell).padEnd(widths[column])).join(" | ")} |`;
  return [line(head), line(widths.map((width) => "-".repeat(width))), ...rows.map(line)].join("\n");
}

export function figure(value, unit = "") {
  const digits = Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 3 ? 1 : 2;
  return `${value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}${unit && ` ${unit}`}`;
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const whole = (value) => Math.round(value).toLocaleString("en");

/** A row of the targets table. Lower is better unless the goal is above the floor. */
export function target(name, value, unit, floor, goal) {
  const meets = (limit) => (goal < floor ? value <= limit : value >= limit);
  const verdict = meets(goal) ? "goal met" : meets(floor) ? "floor met" : "**floor missed**";
  return [name, figure(value, unit), `${floor} ${unit}`, `${goal} ${unit}`, verdict];
}

export function targets(rows) {
  return table(["Target", "Measured", "Floor", "Goal", "Result"], rows);
}
