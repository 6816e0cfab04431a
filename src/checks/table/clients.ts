/** Checks on single clients: a consumer that has stopped, a client that leaks, a user whose logins are refused. */
import { broker } from "../../catalog/broker.js";
import { derived } from "../../catalog/checks.js";
import { watching } from "../../catalog/ledger-inputs.js";
import { hasStopped, steadyGain } from "../../ledger/clients.js";
import { Ledger } from "../../ledger/ledger.js";
import type { Culprit } from "../../model/culprit.js";
import type { Labels } from "../../model/metric.js";
import { globPattern } from "../../model/patterns.js";
import { AMQP, BROKERS, MANAGEMENT, PASSIVE, type Check } from "../check.js";
import { above } from "../conditions.js";
import { aggregate, HOUR, MINUTE } from "../promql.js";
import { risingFaster } from "../queue-rates.js";
import { rate, scaled } from "../readings.js";
import { Selector } from "../selector.js";
import { mean } from "../trends.js";
import { keyOf, type Subject } from "../vector.js";
import { LACKS, NO_HISTORY, NO_INPUT, PASSES, type Condition, type Verdict } from "../verdict.js";
import type { View } from "../view.js";
import { QUEUE, queuesOf } from "./queues.js";

const MAX_CULPRITS = 5;
const refusedLogins = { metric: broker.loginsRefused, by: ["user"], watching: watching.logins };
const opened = rate(broker.connectionsOpened);
/**
 * The default threshold of ConnectionChurn: five times the 6-hour mean of connections opened per second, kept between 1
 * and 20. The cap catches churn that has lasted long enough to raise the mean.
 */
const wellAboveBaseline = scaled(mean(opened, 6 * HOUR), 5, 1, 20);

interface Accusation {
  readonly labels: Labels;
  readonly value: number;
  readonly culprit: Culprit;
}

/**
 * Groups the offending clients by alert labels. Each alert gets the value of its worst client, and names up to five
 * clients.
 */
function figuresOf(accusations: Accusation[]): Verdict["holding"] {
  const figures = new Map<string, { subject: Subject; value: number; culprits: Culprit[] }>();
  for (const { labels, value, culprit } of accusations.sort((a, b) => b.value - a.value)) {
    const key = keyOf(labels);
    const figure = figures.get(key) ?? { subject: { key, labels }, value, culprits: [] };
    if (figure.culprits.length < MAX_CULPRITS) figure.culprits.push(culprit);
    figures.set(key, figure);
  }
  return [...figures.values()];
}

/**
 * An alert condition that the gateway evaluates in code. Its Prometheus rule only compares a gauge, which the gateway
 * exports for each such alert, with the threshold.
 */
function exported(
  selector: Selector,
  threshold: number,
  evaluate: (view: View, selector: Selector) => Verdict,
): Condition {
  return {
    promql: () => `${aggregate("max", selector.promql)} > ${threshold}`,
    evaluate: (view) => evaluate(view, selector),
    within: (scope) => exported(selector.within(scope), threshold, evaluate),
  };
}

function stuckConsumers(view: View, selector: Selector, threshold: number): Verdict {
  const holders = Ledger.of(view.resource)?.holders;
  if (!holders || Number.isNaN(holders.time)) return view.value(broker.unacked) === 0 ? PASSES : LACKS.input;
  const all = [...holders.entries.values()];
  const stuck = all.filter(({ since, queue }) => holders.time - since > threshold && selector.matches(queue));
  return {
    holding: figuresOf(
      stuck.map(({ queue, since, culprit }) => ({ labels: queue, value: holders.time - since, culprit })),
    ),
    stateOf({ key }) {
      const own = all.filter(({ queue }) => keyOf(queue) === key);
      if (own.some(({ since }) => Number.isNaN(since))) return NO_INPUT;
      // A consumer that has acknowledged nothing since the gateway first listed it may have been stuck before the
      // gateway started, so its alert is not resolved yet.
      return own.some(({ since }) => since === holders.firstTime) ? NO_HISTORY : "false";
    },
  };
}

function leakingClients(view: View, selector: Selector, threshold: number): Verdict {
  const openers = Ledger.of(view.resource)?.openers;
  if (!openers || Number.isNaN(openers.time)) return LACKS.input;
  const many = [...openers.entries.values()].filter(({ count }) => count > threshold);
  const leaking = many.filter((opener) => steadyGain(opener) > threshold && selector.matches(opener.subject));
  const isNewlyWatched = openers.time - openers.firstTime < (30 * MINUTE) / 1000;
  return {
    holding: figuresOf(leaking.map(({ subject, count, culprit }) => ({ labels: subject, value: count, culprit }))),
    stateOf({ key }) {
      // A slow leak shows only in a long history, which a restart of the gateway has lost.
      const mayStillLeak = many.some((opener) => keyOf(opener.subject) === key && !hasStopped(opener));
      return isNewlyWatched && mayStillLeak ? NO_HISTORY : "false";
    },
  };
}

function usersBut(exclude: readonly string[]) {
  return exclude.length > 0 ? { not: { user: globPattern(exclude) } } : {};
}

const client = { exceptRoles: PASSIVE, severity: "warning" } as const;

export const clientChecks: readonly Check[] = [
  {
    ...client,
    name: "ConsumerStuck",
    kinds: BROKERS,
    settings: MANAGEMENT,
    perQueue: true,
    forMs: MINUTE,
    unit: "seconds",
    threshold: 15 * 60,
    valueIsAge: true,
    inhibitedBy: ["QueueStuck", "QueuePaused", "DeadLettering", "RetriesExhausted", "RedeliveryHigh"],
    exports: derived.consumerStuckTime,
    condition: (tuning) =>
      exported(queuesOf(derived.consumerStuckTime, tuning), tuning.threshold, (view, selector) =>
        stuckConsumers(view, selector, tuning.threshold),
      ),
    when: "one consumer has held messages and acknowledged none for longer than the threshold",
    summary: `${QUEUE} has a consumer that has held messages and acknowledged none for {value}`,
    advice:
      "No other consumer can have those messages. Restart that client, and they are delivered again. " +
      "If one message may really take this long, raise the threshold for the queue's owner.",
    needs: "the list of consumers and what each holds",
  },
  {
    ...client,
    name: "ClientLeaking",
    kinds: AMQP,
    settings: MANAGEMENT,
    perQueue: true,
    forMs: 5 * MINUTE,
    fluctuates: true,
    unit: "count",
    threshold: 50,
    exports: derived.clientLeaked,
    condition: ({ threshold, exclude }) =>
      exported(new Selector(derived.clientLeaked, usersBut(exclude)), threshold, (view, selector) =>
        leakingClients(view, selector, threshold),
      ),
    when: "the connections, channels or queues of one client have grown steadily by more than the threshold, and still grow",
    summary: "A client[ of user {user}][ in vhost {vhost}] has {value} {kind} open, and keeps opening more",
    advice: "It opens them for each task and does not close them. Restarting it frees them until its code is mended.",
    needs: "`management`",
  },
  {
    ...client,
    name: "LoginsFailing",
    kinds: BROKERS,
    optional: true,
    perQueue: true,
    // A single burst of mistyped passwords stays in the rate for five minutes, so the alert waits for six.
    forMs: 6 * MINUTE,
    unit: "count",
    threshold: 0.01,
    condition: ({ threshold, exclude }) => risingFaster(refusedLogins, usersBut(exclude), threshold),
    when: "more logins of one user than the threshold are refused a second",
    summary: "{value} logins a second are refused[ for user {user}]",
    advice:
      "A client has an old password or lacks a permission, or somebody is guessing. The broker's log gives its address.",
    needs: "`logs`",
  },
  {
    ...client,
    name: "ConnectionChurn",
    kinds: AMQP,
    forMs: 10 * MINUTE,
    unit: "count",
    threshold: "adaptive",
    suspects: "connections",
    condition: ({ threshold }) => above(opened, Number.isNaN(threshold) ? wellAboveBaseline : threshold),
    when:
      "more connections a second than the threshold are opened. By default that is five times the mean of " +
      "the last 6 hours, but from 1 to 20",
    summary: "{value} connections a second are opened",
    advice: "A client reconnects in a loop or connects for each message. Reuse connections, or put a proxy in front.",
    needs: "a version of the broker that counts this",
  },
];
