/**
 * Describes the three forms of SEMP v1's `show queue` and `show topic-endpoint`: `detail` for depth and settings,
 * `stats` for counters, and `rates`.
 */
import { broker } from "../../../catalog/broker.js";
import { solace } from "../../../catalog/solace.js";
import type { Metric } from "../../../model/metric.js";
import { trafficTables } from "../mapping/traffic.js";
import { readerOf, slotsOf } from "../mapping/values.js";
import type { Table } from "../mapping/fields.js";
import { ENDPOINT_COUNTERS, RATES, type Attributes } from "../semp/v2-forms.js";
import { segmentsOf } from "../xml/element.js";
import type { View } from "./endpoint-listing.js";
import type { EndpointRow } from "./endpoint-rows.js";
import type { FilteredView } from "./filtered-listing.js";

/** The text fields that are kept from `show queue * detail`, in order. Plain `show queue *` has the first three too. */
const DETAIL_TEXTS = {
  ingress: "ingress-config-status",
  egress: "egress-config-status",
  subscriptions: "topic-subscription-count",
  rejectsToSender: "reject-msg-to-sender-on-discard",
  durable: "durable",
  respectsTtl: "respect-ttl",
  maxTtl: "max-ttl",
  maxRedelivery: "max-redelivery",
  deadMessageQueue: "dead-message-queue",
  lowPriorityLimit: "reject-low-priority-msg-limit",
} as const;
const DETAIL_PATHS = Object.values(DETAIL_TEXTS).map((name) => `info/${name}`);
const SUMMARY_PATHS = DETAIL_PATHS.slice(0, 3);

/** The index of each field of `DETAIL_TEXTS` in a queue's `texts` array. */
export const TEXT = Object.fromEntries(Object.keys(DETAIL_TEXTS).map((key, index) => [key, index])) as Record<
  keyof typeof DETAIL_TEXTS,
  number
>;

const DETAIL_SLOTS = slotsOf(trafficTables.queue);
const slotOf = (metric: Metric, limit?: string): number =>
  DETAIL_SLOTS.findIndex((slot) => slot.metric === metric && slot.labels?.limit === limit);

/** The index of each number from `show queue * detail` in a queue's `values` array. */
export const SLOT = {
  depth: slotOf(broker.queueDepth),
  ready: slotOf(broker.queueReady),
  unacked: slotOf(broker.queueUnacked),
  consumers: slotOf(broker.queueConsumers),
  usage: slotOf(solace.queueUsage),
  peak: slotOf(solace.queuePeak),
  quota: slotOf(solace.queueQuota),
  spoolShare: slotOf(broker.limitUtilization, "queue_spool"),
  lowPriorityShare: slotOf(broker.limitUtilization, "queue_low_priority"),
};

/**
 * Reads the depths and settings of queues. Between two `show queue * detail` listings it uses plain `show queue *`,
 * whose reply is a fifth of the size. That has every queue's depth, consumers and state, but not its unacknowledged
 * messages, which SEMP v2 gives for the queues that have any.
 */
export const detailView: FilteredView = {
  mode: "detail",
  fields: { table: "queue", texts: DETAIL_PATHS },
  select: ["txUnackedMsgCount", "msgs.count"],
  filters: ["txUnackedMsgCount>0"],
  isActive: (row) => row.get(SLOT.unacked) > 0,
  summary: {
    mode: "",
    fields: { table: "queue", texts: SUMMARY_PATHS },
    update(row, listed, texts) {
      row.setTexts(texts);
      row.set(SLOT.depth, listed[SLOT.depth]!);
      row.set(SLOT.consumers, listed[SLOT.consumers]!);
      row.set(SLOT.usage, Math.round(listed[SLOT.usage]!));
      row.set(SLOT.peak, Math.round(listed[SLOT.peak]!));
    },
  },
  update(row, held) {
    // The depth from the same reply as the unacknowledged messages is preferred, so that their difference is right.
    const depth = Number(held?.["msgs.count"] ?? row.get(SLOT.depth));
    const unacked = Math.min(depth, Number(held?.txUnackedMsgCount ?? 0));
    row.set(SLOT.depth, depth);
    row.set(SLOT.unacked, unacked);
    row.set(SLOT.ready, depth - unacked);
    if (!Number.isNaN(row.get(SLOT.spoolShare))) row.set(SLOT.spoolShare, row.get(SLOT.usage) / row.get(SLOT.quota));
    if (!Number.isNaN(row.get(SLOT.lowPriorityShare)))
      row.set(SLOT.lowPriorityShare, depth / Number(row.texts[TEXT.lowPriorityLimit]));
  },
};

/**
 * Returns a function that fills a row from SEMP v2 attributes, for a mapping table whose values are all plain fields or
 * their sums. If an attribute is missing, the values that need it are NaN and the function returns false.
 * @param attributes The SEMP v2 attribute for each SEMP v1 field.
 */
function v2ReaderOf({ fields }: Table, attributes: Readonly<Record<string, string>>) {
  const [fieldNames, names] = [Object.keys(attributes), Object.values(attributes)];
  const termsBySlot = fields.map(({ path }) => [path].flat().map((one) => fieldNames.indexOf(segmentsOf(one).at(-1)!)));
  const numbers = new Float64Array(names.length);
  return (row: EndpointRow, object: Attributes): boolean => {
    for (let index = 0; index < names.length; index++) numbers[index] = Number(object[names[index]!]);
    for (let slot = 0; slot < termsBySlot.length; slot++) {
      let sum = 0;
      for (const term of termsBySlot[slot]!) sum += numbers[term]!;
      row.set(slot, sum);
    }
    return !numbers.includes(NaN);
  };
}

export const statsView: View = { mode: "stats", fields: { table: "queueStats" } };

export const fillCounters = v2ReaderOf(trafficTables.queueStats, ENDPOINT_COUNTERS);

const fillRates = v2ReaderOf(trafficTables.queueRates, RATES);

export const ratesView: FilteredView = {
  mode: "rates",
  fields: { table: "queueRates" },
  select: Object.values(RATES),
  filters: ["averageRxByteRate>0", "averageRxByteRate==0,averageTxByteRate>0"],
  isActive: (row) => trafficTables.queueRates.fields.some((_, slot) => row.get(slot) > 0),
  update(row, attributes) {
    if (attributes) fillRates(row, attributes);
    else row.setAll(0);
  },
};

/** Reads the number of publishes that a queue refused from its `show queue * stats` values. */
export const refusedIn = readerOf(trafficTables.queueStats, solace.queueDiscards, "ingress");
