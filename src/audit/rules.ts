/**
 * The audit's rules. Each looks at one broker or cluster, and reports the queues, exchanges or nodes that go against a
 * recommended practice.
 */
import { isShortLived, type BrokerView } from "../alerting/changes/broker-view.js";
import { broker as metrics } from "../catalog/broker.js";
import { formatCount } from "../checks/wording.js";
import type { QueueFigures } from "../ledger/figures.js";
import { formatBytes, formatElapsed } from "../model/format.js";
import type { Labels } from "../model/metric.js";
import type { ConsumerDefinition, QueueDefinition, Topology } from "../model/topology.js";
import { queueKey } from "../sources/shared/queue-name.js";
import type { AuditFinding } from "./finding.js";
import { DeadLetterFaults } from "./dead-letters.js";

/** A free-disk limit below this leaves too little room to stop publishers in time. */
const MIN_DISK_FLOOR_BYTES = 1e9;
/**
 * Unevenly spread queue leaders are reported only if the cluster has at least this many replicated queues per node.
 * With fewer, the imbalance costs little.
 */
const MIN_LEADERS_PER_NODE = 2;

/** The nodes of one cluster that this gateway watches, or one broker that is in no cluster. */
export interface AuditSubject {
  readonly nodes: readonly BrokerView[];
  readonly topology: Topology;
  readonly idleMs: number;
  /**
   * Reports a finding. `describe` builds its text, and is not called for findings beyond the report's limit, which are
   * only counted.
   */
  readonly report: (
    finding: string,
    risk: AuditFinding["risk"],
    labels: Labels,
    describe: () => [text: string, remedy: string],
  ) => void;
}

/** A rule yields now and then, so that a long list does not block the event loop. */
type Rule = (subject: AuditSubject) => Generator<void, void> | void;

function unusedQueues({ nodes, topology, idleMs, report }: AuditSubject): void {
  const exempt = new Set<string>();
  for (const queue of topology.queues?.items ?? []) if (isShortLived(queue)) exempt.add(queueKey(queue));
  for (const { ledger } of nodes) {
    ledger?.forEach((queue) => {
      // A dead-letter queue is meant to stay empty, so it is never reported as unused. Nor are internal and standby
      // queues.
      if (
        !(queue.idleTime * 1000 >= idleMs) ||
        queue.consumers > 0 ||
        ["internal", "standby", "dead-letter"].includes(queue.usage)
      )
        return;
      const { vhost = "", queue: name = "" } = queue.labels;
      if (exempt.has(queueKey({ vhost, name }))) return;
      const { depth, idleTime, observedTime } = queue;
      report("UnusedQueue", depth > 0 ? "medium" : "low", { vhost, queue: name }, () => [
        `Queue ${name} has had no messages in or out and no consumer for ${formatElapsed(idleTime * 1000)}, of ${formatElapsed(observedTime * 1000)} observed${depth > 0 ? `, and holds ${formatCount(depth)} messages` : ""}`,
        `Ask its owner whether it is still needed, and delete it if not${depth > 0 ? ". Look at its messages first" : ""}`,
      ]);
    });
  }
}

function* queueSettings(subject: AuditSubject): Generator<void, void> {
  const { nodes, topology } = subject;
  const routes = new DeadLetterFaults(topology);
  let count = 0;
  for (const queue of topology.queues?.items ?? []) {
    if (++count % 1000 === 0) yield;
    if (isShortLived(queue) || queue.state === "down" || !nodes[0]!.isWatched(queue.vhost, queue.name)) continue;
    const labels = { vhost: queue.vhost, queue: queue.name };
    const figures = nodes.reduce<QueueFigures | undefined>(
      (found, { ledger }) => found ?? ledger?.find(labels),
      undefined,
    );
    auditLimits(subject, queue, labels, figures);
    auditDeadLettering(subject, queue, labels, routes, figures);
  }
}

function auditLimits(
  { report }: AuditSubject,
  { name, settings }: QueueDefinition,
  labels: Labels,
  figures?: QueueFigures,
): void {
  const { type, maxLength, maxBytes, messageTtlMs, overflow, rejectsToSender } = settings;
  const hasLimit = maxLength !== undefined || maxBytes !== undefined;
  if (!hasLimit && messageTtlMs === undefined) {
    const isFilling = figures !== undefined && figures.growthRate > 0 && (figures.consumers === 0 || type === "stream");
    report("UnboundedQueue", isFilling ? "high" : "medium", labels, () =>
      type === "stream"
        ? [
            `Stream ${name} has no retention limit, so it grows until the disk is full`,
            "Set max-age or max-length-bytes in a policy",
          ]
        : [
            `Queue ${name} has no length limit and no message TTL${isFilling ? ", and is growing with no consumer" : ""}, so it can fill the broker and block every publisher`,
            "Set max-length or max-length-bytes with overflow reject-publish in a policy, or set message-ttl",
          ],
    );
  }
  if (rejectsToSender === false) {
    report("SilentDiscard", "medium", labels, () => [
      `Queue ${name} discards messages without telling their publishers`,
      "Turn on reject-msg-to-sender-on-discard, and let publishers act on negative acknowledgements",
    ]);
  } else if (
    hasLimit &&
    rejectsToSender === undefined &&
    type !== "stream" &&
    (overflow ?? "drop-head") === "drop-head" &&
    settings.deadLetterExchange === undefined
  ) {
    report("SilentDiscard", "low", labels, () => [
      `Queue ${name} drops its oldest messages when it is full, and nobody is told`,
      "If the messages matter, set overflow to reject-publish, or set a dead-letter exchange",
    ]);
  }
}

function auditDeadLettering(
  { report }: AuditSubject,
  queue: QueueDefinition,
  labels: Labels,
  routes: DeadLetterFaults,
  figures?: QueueFigures,
): void {
  const { name, settings } = queue;
  const fault = routes.faultOf(queue);
  if (fault) {
    report("MissingDeadLetterTarget", "high", labels, () => [
      `Queue ${name} dead-letters to ${fault.text}, so its dead letters are lost`,
      fault.remedy,
    ]);
  }
  if (
    settings.deliveryLimit === undefined &&
    settings.type !== "stream" &&
    figures &&
    figures.rate("redelivered") > 0
  ) {
    report("NoDeliveryLimit", "medium", labels, () => [
      `Queue ${name} redelivers messages and has no delivery limit, so one bad message can be retried for ever`,
      settings.type === "classic"
        ? "Let consumers reject a message for good after a few tries, or use a queue type that takes delivery-limit"
        : "Set a delivery limit, and a dead-letter target for the messages that reach it",
    ]);
  }
}

function unboundExchanges({ nodes, topology: { exchanges, bindings }, report }: AuditSubject): void {
  if (!exchanges || !bindings) return;
  const bound = new Set<string>();
  for (const { vhost, source = "" } of bindings.items) bound.add(queueKey({ vhost, name: source }));
  for (const exchange of exchanges.items) {
    const { vhost, name, alternateExchange } = exchange;
    // The broker declares the default exchange and amq.* in every vhost, and federation declares its own.
    if (
      /^(?:$|amq\.|federation: |mqtt\.default$)/.test(name) ||
      alternateExchange !== undefined ||
      exchange.hasUnknownPolicy
    )
      continue;
    if (bound.has(queueKey(exchange)) || bindings.hiddenVhosts?.has(vhost) || !nodes[0]!.isWatched(vhost)) continue;
    report("UnboundExchange", "low", { vhost, exchange: name }, () => [
      `Exchange ${name} has no binding and no alternate exchange, so whatever is published to it is dropped`,
      "Bind a queue to it or give it an alternate exchange, or delete it if nothing publishes to it",
    ]);
  }
}

function consumers({ nodes, topology, report }: AuditSubject): void {
  const byQueue = (isFaulty: (consumer: ConsumerDefinition) => boolean): ConsumerDefinition[][] => {
    const groups = new Map<string, ConsumerDefinition[]>();
    for (const consumer of topology.consumers?.items ?? []) {
      const { vhost, queue: name } = consumer;
      if (!isFaulty(consumer) || name.startsWith("amq.") || !nodes[0]!.isWatched(vhost, name)) continue;
      const key = queueKey({ vhost, name });
      if (!groups.get(key)?.push(consumer)) groups.set(key, [consumer]);
    }
    return [...groups.values()];
  };
  const who = (group: ConsumerDefinition[]): string => {
    const { queue, user, connection } = group[0]!;
    const example = [user && `user ${user}`, connection].filter(Boolean).join(", ");
    const count = group.length === 1 ? "A consumer" : `${formatCount(group.length)} consumers`;
    return `${count} of queue ${queue}${example && ` (${group.length > 1 ? "such as " : ""}${example})`} ${group.length === 1 ? "has" : "have"}`;
  };
  const labelsOf = ([first]: ConsumerDefinition[]): Labels => ({ vhost: first!.vhost, queue: first!.queue });

  for (const group of byQueue(({ acknowledges, prefetch }) => acknowledges && prefetch === Infinity)) {
    report("UnlimitedPrefetch", "medium", labelsOf(group), () => [
      `${who(group)} no prefetch limit, so one consumer can take the whole queue into its memory`,
      "Set a prefetch count with basic.qos before consuming, such as 100",
    ]);
  }
  for (const group of byQueue(({ connectionPublishes }) => connectionPublishes === true)) {
    report("SharedConnection", "low", labelsOf(group), () => [
      `${who(group)} a connection that also publishes, so consuming stalls when the broker blocks publishers`,
      "Publish and consume on separate connections",
    ]);
  }
}

function replicas({ nodes, topology, report }: AuditSubject): void {
  const leaders = new Map<string, number>();
  const lonely: QueueDefinition[] = [];
  let total = 0;
  for (const queue of topology.queues?.items ?? []) {
    const { leader, members = [] } = queue;
    if (members.length === 1) lonely.push(queue);
    if (leader === undefined || members.length < 2) continue;
    for (const member of members) leaders.set(member, leaders.get(member) ?? 0);
    leaders.set(leader, (leaders.get(leader) ?? 0) + 1);
    total++;
  }
  const [busiest, count] = [...leaders].sort((a, b) => b[1] - a[1])[0] ?? ["", 0];
  const fairShare = total / leaders.size;
  if (fairShare >= MIN_LEADERS_PER_NODE && count >= 1.5 * fairShare && count - fairShare >= 2) {
    report("UnevenLeaders", "low", {}, () => [
      `${busiest} leads ${formatCount(count)} of ${formatCount(total)} replicated queues on ${leaders.size} nodes, so it does most of their work`,
      "Run `rabbitmq-queues rebalance all`, and again after each rolling restart",
    ]);
  }
  if (!nodes.some(({ resource }) => resource.role === "peer")) return;
  for (const { vhost, name } of lonely.filter((queue) => nodes[0]!.isWatched(queue.vhost, queue.name))) {
    report("UnreplicatedQueue", "medium", { vhost, queue: name }, () => [
      `Queue ${name} is of a replicated type but has only one member, so it is unavailable whenever that node is down`,
      "Add members with `rabbitmq-queues add_member` or `rabbitmq-queues grow`, or `rabbitmq-streams add_replica` for a stream",
    ]);
  }
}

function diskLimits({ nodes, report }: AuditSubject): void {
  for (const { resource, config } of nodes) {
    // LavinMQ does not report its free-disk limit, so the limit is audited only if the gateway's configuration sets
    // `free_disk_min`.
    const isLavinmq = config.type === "lavinmq";
    if (isLavinmq && !("free_disk_min" in config && config.free_disk_min)) continue;
    const floor = resource.value(metrics.diskFloor);
    if (floor === undefined || floor >= MIN_DISK_FLOOR_BYTES) continue;
    const node = resource.commonLabels()["broker.node"]!;
    report("LowDiskLimit", "medium", { broker_node: node }, () => [
      `${node} stops publishers only when ${formatBytes(floor)} of disk is left, which can be used up before it notices`,
      isLavinmq
        ? "Set free_disk_min and free_disk_warn to several gigabytes"
        : "Set disk_free_limit.absolute to several gigabytes, at least as much as the memory watermark",
    ]);
  }
}

export const rules: readonly Rule[] = [queueSettings, unusedQueues, unboundExchanges, consumers, replicas, diskLimits];
