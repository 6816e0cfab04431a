/** Looks at and amends the lines of a reply by number, without touching their text. */
import { viewOf } from "../../bytes/words.js";
import type { Reply } from "../../formats/prometheus/reply.js";

export function linesOf(reply: Reply, name: string): number[] {
  return [...reply.lines(name)];
}

/** The number of a line's label text. Two lines have the same exactly if their labels were printed alike. */
export function labelTextOf({ table }: Reply, line: number): number {
  return table.lines.data.second[line]!;
}

/** The number of a label text with its braces, or `NOT_FOUND`. */
export function findLabelText({ table }: Reply, text: string): number {
  const view = viewOf(Buffer.from(text));
  return table.labels.find(view, 0, view.byteLength);
}

export function hasLabels(reply: Reply, line: number): boolean {
  return reply.table.labels.bytes(labelTextOf(reply, line)).length > 0;
}

/** Takes the lines under a name out of the reply if their value is no measurement. */
export function withhold(reply: Reply, name: string, isVoid: (value: number) => boolean): void {
  const { rounds, values } = reply.table;
  for (const line of linesOf(reply, name)) if (isVoid(values[line]!)) rounds[line] = 0;
}

/** Adds a line with the value 1 for each label text, so that a finding takes the same fast path as a sample. */
export function addLines(reply: Reply, name: string, labelTexts: readonly number[]): void {
  const { table } = reply;
  const view = viewOf(Buffer.from(name));
  const id = table.names.intern(view, 0, view.byteLength);
  for (const labelText of labelTexts) {
    const line = table.lineOf(id, labelText);
    table.rounds[line] = table.round;
    table.values[line] = 1;
  }
  table.finish((reply.seen += labelTexts.length));
}
