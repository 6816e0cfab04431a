/** The queues whose messages wait by design: streams, which keep what has been read, and internal and delay queues. */
import { broker } from "../catalog/broker.js";
import type { SeriesTable } from "../store/series-table.js";
import { aggregate, onResource, sumForEachResource } from "./promql.js";
import { Selector } from "./selector.js";
import { NOTHING, WHOLE } from "./vector.js";
import type { Reading, View } from "./view.js";

const QUEUE = ["queue", "vhost"];
const streams = new Selector(broker.queueInfo, { where: { queue_type: "stream" } });
const holding = new Selector(broker.queueHolding);
/** LavinMQ's delayed exchanges are known by their queues' names, also without the management API. */
const delayed = new Selector(broker.queueReady, { where: { queue: "amq\\.delayed[-.].*" } });
const SIGNS = [streams, holding, delayed];
/** It takes a look at every name, which other brokers are spared. */
const BUT_BY_NAME = [streams, holding];
const otherBroker = new Selector(broker.info, { not: { "broker.system": "lavinmq" } });
const nodeReady = new Selector(broker.ready);
const queueReady = new Selector(broker.queueReady);

function waiting(offset = ""): string {
  return `${onResource(QUEUE)} (${SIGNS.map(({ promql }) => promql + offset).join(" or ")})`;
}

/** To follow an expression that has a series for each queue. */
export const UNLESS_WAITING = `unless ${waiting()}`;

/** Their label sets in a table. The management API and the metrics may both tell of one. */
export function waitingIn(view: View, { labelSets }: SeriesTable): Set<number> | undefined {
  let found: Set<number> | undefined;
  for (const sign of view.groups(otherBroker, []).length > 0 ? BUT_BY_NAME : SIGNS) {
    for (const { subject } of view.groups(sign, QUEUE)) (found ??= new Set()).add(labelSets.lookup(subject.labels));
  }
  return found;
}

/** Their messages, which a node's total counts as ready. */
export const readyByDesign: Reading = {
  promql(offset = "") {
    const sum = sumForEachResource(`${aggregate("max", queueReady.promql + offset)} and ${waiting(offset)}`);
    // With the labels of the node's total, whatever owners and relabelling have put on its queues.
    return `(${aggregate("max", nodeReady.promql + offset)} * 0 + ${onResource([])} group_left () ${sum})`;
  },
  read(view) {
    let value: number | undefined;
    for (const { column, table } of view.places(broker.queueReady)) {
      const labelSets = waitingIn(view, table);
      for (let index = 0; labelSets && index < column.length; index++) {
        if (labelSets.has(column.labelSet(index))) value = (value ?? 0) + column.value(index);
      }
    }
    return value === undefined ? NOTHING : [{ subject: WHOLE, value }];
  },
};
