import { SLACK_BYTES } from "../../bytes/append.js";
import { ByteWriter } from "../../bytes/byte-writer.js";
import type { Labels } from "../../model/metric.js";
import { prometheusLabels } from "../../model/series-names.js";
import type { SeriesTable } from "../../store/series-table.js";
import { escape } from "../../formats/prometheus/labels.js";

/** Formats labels as `a="1",b="2",` with a comma after each. */
export function labelText(labels: Labels): string {
  let text = "";
  for (const [name, value] of prometheusLabels(labels)) text += `${name}="${escape(value)}",`;
  return text;
}

/**
 * Caches the Prometheus text of each label set in a table, from the first time `/metrics` needs it. The text of label
 * set `id` is the bytes of `text` from `ends[id]` to `ends[id + 1]`.
 */
export class LabelTexts {
  static readonly #byTable = new WeakMap<SeriesTable, LabelTexts>();
  readonly text = new ByteWriter(256);
  readonly ends = [0];

  private constructor(
    private readonly table: SeriesTable,
    private readonly generation: number,
  ) {}

  static of(table: SeriesTable): LabelTexts {
    let texts = this.#byTable.get(table);
    if (texts?.generation !== table.generation)
      this.#byTable.set(table, (texts = new LabelTexts(table, table.generation)));
    return texts;
  }

  /** Writes the text of every label set below `count`. */
  extend(count: number): void {
    for (let id = this.ends.length - 1; id < count; id++) {
      this.text.text(labelText(this.table.labelSets.labels(id)));
      this.ends.push(this.text.length);
    }
    this.text.reserve(SLACK_BYTES);
  }
}
