/**
 * The text that surrounds a series' own labels in a sample line. The prefix depends on the metric and the suffix mostly
 * on the target, so each is encoded once, and not once for each metric of each target.
 */
import { SLACK_BYTES } from "../../bytes/append.js";
import { viewOf } from "../../bytes/words.js";
import { jobOf } from "../../formats/attributes.js";
import type { Labels, Metric, MetricKind, Part } from "../../model/metric.js";
import { BOUND_LABELS, formatBound, suffixOf } from "../../model/series-names.js";
import type { Run } from "../../store/listing.js";
import type { Resource } from "../../store/resource.js";
import { labelText } from "./label-text.js";

/** UTF-8 text that is followed by the spare bytes that `append` reads. */
interface Text {
  readonly view: DataView;
  readonly length: number;
}

interface Frame {
  readonly prefix: Text;
  readonly suffix: Text;
}

/** The result is `undefined` for a counter's or histogram's creation time, which gets no line. */
export type Framer = (part: Part) => Frame | undefined;

const SLACK = " ".repeat(SLACK_BYTES);

function encoded(text: string): Text {
  const bytes = Buffer.from(text + SLACK);
  return { view: viewOf(bytes), length: bytes.length - SLACK_BYTES };
}

/** The starts of one metric family's lines, up to the opening brace. */
export class LinePrefixes {
  readonly #byNameSuffix = new Map<string, Text>();

  constructor(private readonly name: string) {}

  for(kind: MetricKind, part: Part): Text {
    const nameSuffix = suffixOf(kind, part);
    if (!this.#byNameSuffix.has(nameSuffix)) this.#byNameSuffix.set(nameSuffix, encoded(`${this.name}${nameSuffix}{`));
    return this.#byNameSuffix.get(nameSuffix)!;
  }
}

/** The text of a target's lines between a series' own labels and its value. */
export class LineSuffixes {
  readonly #labels: Labels;
  /** The suffix of a line that gets no labels from its metric, such as a scope or a bucket's bound. */
  #plain: Text | undefined;

  constructor({ identity, attributes }: Resource, commonLabels: Labels) {
    this.#labels = { ...commonLabels, job: jobOf(attributes), instance: identity.instance };
  }

  for(metric: Metric, part: Part): Text {
    const { kind, scope, identity } = metric;
    const bound = typeof part === "number" ? { [BOUND_LABELS[kind]!]: formatBound(metric, part) } : undefined;
    if (!scope && !identity && !bound) return (this.#plain ??= suffixWith(this.#labels));
    return suffixWith({ ...scope, ...this.#labels, ...identity, ...bound });
  }
}

function suffixWith(labels: Labels): Text {
  return encoded(`${labelText(labels).slice(0, -1)}} `);
}

/** Returns a function that gives the frame of each part of one metric, such as each bucket of a histogram. */
export function framer({ entry, composite }: Run, prefixes: LinePrefixes, suffixes: LineSuffixes): Framer {
  const { metric } = entry;
  const frameOf: Framer = (part) =>
    part === "created" ? undefined : { prefix: prefixes.for(metric.kind, part), suffix: suffixes.for(metric, part) };
  if (!composite) return frameOf;
  const frames = new Map<Part, Frame | undefined>();
  return (part) => frames.get(part) ?? frames.set(part, frameOf(part)).get(part);
}
