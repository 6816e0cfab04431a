/**
 * Extracts the settings of a queue or topic endpoint, such as its quota and TTL, for the queue health checks, the audit
 * and the timeline of configuration changes.
 */
import { queueSettings } from "../../../catalog/ledger-inputs.js";
import { internalQueues } from "../../../catalog/solace.js";
import { nameFilter } from "../../../model/patterns.js";
import type { QueueSettings } from "../../../model/topology.js";
import type { Collection } from "../../../store/collection.js";
import { keyOf } from "../semp/poll.js";
import type { EndpointRow, Rows } from "./endpoint-rows.js";
import { SLOT, TEXT } from "./endpoint-views.js";

const { replay, configSync, partitions } = internalQueues;
const holdsByDesign = nameFilter({ include: [...replay, ...configSync, ...partitions], exclude: [] });
const DEFAULT_DEAD_MESSAGE_QUEUE = "#DEAD_MSG_QUEUE";

/** Solace writes 0 for a limit that is turned off. */
const limitOf = (value: number | string | undefined): number | undefined => Number(value) || undefined;

/** Returns a queue's settings from its values in the reply to `show queue * detail`. */
export function settingsOf(row: EndpointRow): QueueSettings {
  const { texts } = row;
  const { name, labels } = row.endpoint;
  const ttlSeconds = texts[TEXT.respectsTtl] === "Yes" ? limitOf(texts[TEXT.maxTtl]) : undefined;
  const deliveryLimit = limitOf(texts[TEXT.maxRedelivery]);
  const deadMessageQueue = texts[TEXT.deadMessageQueue];
  // Every queue names the default dead message queue, even if nothing can ever make its messages go there.
  const canDeadLetter = (ttlSeconds ?? deliveryLimit) !== undefined || deadMessageQueue !== DEFAULT_DEAD_MESSAGE_QUEUE;
  return {
    type: labels.queue_type,
    temporary: texts[TEXT.durable] === "false",
    internal: name.startsWith("#") && name !== DEFAULT_DEAD_MESSAGE_QUEUE,
    maxBytes: limitOf(row.get(SLOT.quota)),
    overflow: "reject-publish",
    messageTtlMs: ttlSeconds && ttlSeconds * 1000,
    deliveryLimit,
    deadLetterQueue: canDeadLetter ? deadMessageQueue : undefined,
    rejectsToSender: texts[TEXT.rejectsToSender] !== "No",
  };
}

/**
 * Stores a queue's settings as internal metrics for the queue health checks. `queues` has all the queues, among which
 * its dead message queue is looked up.
 */
export function reportSettings(out: Collection, row: EndpointRow, labelSet: number, queues: Rows): void {
  const { maxBytes, messageTtlMs, deliveryLimit, deadLetterQueue, internal } = settingsOf(row);
  const { vhost, name, labels } = row.endpoint;
  if (internal && holdsByDesign(name)) out.add(queueSettings.internal, 1, labelSet);
  if (maxBytes !== undefined) {
    out.add(queueSettings.maxBytes, maxBytes, labelSet);
    out.add(queueSettings.bytes, row.get(SLOT.usage), labelSet);
    out.add(queueSettings.refusesWhenFull, 1, labelSet);
  }
  out.add(queueSettings.messageTtl, messageTtlMs && messageTtlMs / 1000, labelSet);
  out.add(queueSettings.deliveryLimit, deliveryLimit, labelSet);
  if (deadLetterQueue === undefined) return;
  const exists = queues.has(keyOf([vhost, deadLetterQueue]));
  out.add(queueSettings.deadLetters, Number(exists), labelSet);
  if (exists) out.add(queueSettings.deadLetterRoute, 1, { ...labels, target: deadLetterQueue });
}
