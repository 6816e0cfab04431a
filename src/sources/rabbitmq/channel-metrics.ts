/**
 * Reads RabbitMQ's per-channel message counters from `/metrics/detailed`. They are used only internally, because they
 * have too many series to export.
 */
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { Labels } from "../../model/metric.js";
import type { Sample } from "../../store/resource.js";
import { isRelease } from "../amqp/mapping.js";
import { escapedReading, rawReadings } from "../amqp/names/label-text.js";
import type { Account } from "../shared/request-budget.js";
import { LINE_MS } from "./costs.js";
import { labelOrdersOf } from "./dialect.js";

const SAMPLE = /^rabbitmq_detailed_(\w+)(\{channel=.*\}) (\S+)$/s;
const REQUEST_MS = 1.5;

/** Requests families of `/metrics/detailed`, and returns the body of the reply. */
export type RequestFamilies = (families: readonly string[], signal: AbortSignal) => Promise<AsyncIterable<Uint8Array>>;

export interface ChannelSample extends Sample {
  /** The metric's name without the prefix `rabbitmq_detailed_`. */
  readonly name: string;
}

/**
 * Parses a scrape's per-channel samples, leaving out zeros. Their `channel` label is an Erlang process id, such as
 * `<0.1157.0>`.
 */
export async function readChannelSamples(
  body: AsyncIterable<Uint8Array>,
  version: string | undefined,
  account: Account,
): Promise<ChannelSample[]> {
  const samples: ChannelSample[] = [];
  let lines = 0;
  for await (const line of createInterface({ input: Readable.from(body) })) {
    lines++;
    const [, name, text, value] = SAMPLE.exec(line) ?? [];
    const labels = name !== undefined && Number(value) > 0 && labelsOf(name, text!, version);
    if (labels) samples.push({ name, labels, value: Number(value) });
  }
  account.charge(REQUEST_MS + lines * LINE_MS);
  return samples;
}

/**
 * Parses a sample's labels. RabbitMQ before 3.11 does not escape label values, and labels that can then be parsed in
 * more than one way give `undefined`.
 */
function labelsOf(name: string, text: string, version: string | undefined): Labels | undefined {
  const orders = labelOrdersOf(`rabbitmq_detailed_${name}`);
  const escaped = orders && isRelease(version, { before: "3.11" }) ? undefined : escapedReading(text);
  if (escaped) return escaped;
  const readings = rawReadings(text, orders ?? []);
  return readings.length === 1 ? readings[0] : undefined;
}
