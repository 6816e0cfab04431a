/** The queues whose messages wait by design: streams, which keep what has been read, and internal and delay queues. */
import { broker } from "../catalog/broker.js";
import { CONCERNS } from "../ledger/concerns.js";
import { Ledger } from "../ledger/ledger.js";
import { aggregate, onResource, sumForEachResource } from "./promql.js";
import { Selector } from "./selector.js";
import { NOTHING, WHOLE } from "./vector.js";
import type { Reading } from "./view.js";

const streams = new Selector(broker.queueInfo, { where: { queue_type: "stream" } });
const byDesign = new Selector(broker.queueHolding, { where: { kind: "internal|standby|delay" } });
const forAnyReason = new Selector(broker.queueHolding);
const nodeReady = new Selector(broker.ready);
const queueReady = new Selector(broker.queueReady);

function waiting(holding: Selector, offset = ""): string {
  return `${onResource(["queue", "vhost"])} (${streams.promql}${offset} or ${holding.promql}${offset})`;
}

/** A PromQL suffix that removes streams and internal, standby and delay queues from the expression before it. */
export const UNLESS_KEEPING = `unless ${waiting(byDesign)}`;
/**
 * A PromQL suffix that removes every queue that is expected to hold messages: streams, internal, standby and delay
 * queues, and queues that wait for a poller, a batch job or an operator.
 */
export const UNLESS_HOLDING = `unless ${waiting(forAnyReason)}`;

/**
 * The ready messages in streams and in internal, standby and delay queues. They wait by design, but a node's total of
 * ready messages includes them.
 */
export const readyByDesign: Reading = {
  promql(offset = "") {
    const sum = sumForEachResource(`${aggregate("max", queueReady.promql + offset)} and ${waiting(byDesign, offset)}`);
    // `* 0 + … group_left` gives the sum the labels of the node's total, whatever `team` labels or relabelling its
    // queues' series have.
    return `(${aggregate("max", nodeReady.promql + offset)} * 0 + ${onResource([])} group_left () ${sum})`;
  },
  read(view) {
    let value: number | undefined;
    Ledger.of(view.resource)?.forEach((queue) => {
      // Solace leaves its replay logs and partitions out of the node's total.
      if (!queue.labels.queue?.startsWith("#")) value = (value ?? 0) + (queue.ready || 0);
    }, CONCERNS.keeps);
    return value === undefined ? NOTHING : [{ subject: WHOLE, value }];
  },
};
