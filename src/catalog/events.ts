/** The metrics that come from a broker's log. */
import type { Labels, Metric, Role } from "../model/metric.js";
import { broker, counter, gauge, type Mapping } from "./broker.js";

/** The reasons for which log lines can be lost or cut, each with the words for a warning and its hint. */
export const OVERFLOWS = {
  line_size: { what: "lines were cut to limits.max_line_size", hint: "raise it to keep them whole" },
  unreadable: {
    what: "messages were broken off or could not be decoded",
    hint: "check the sender and the network to it",
  },
  receive_buffer: {
    what: "UDP datagrams were dropped by the kernel",
    hint: "send over TCP, or raise net.core.rmem_max to 4 MiB",
  },
  connections: {
    what: "syslog connections were refused, since 64 were open",
    hint: "send only this broker's log here",
  },
  forwarding: {
    what: "lines were matched against events but not forwarded",
    hint: "send over TCP, or set logs.forward to matched",
  },
  event_names: { what: "events were counted as `other`", hint: "raise logs.max_event_names" },
  states: { what: "states were not kept", hint: "raise logs.max_states" },
} as const;
export type Overflow = keyof typeof OVERFLOWS;

export const events = {
  state: gauge("broker.event.state", "", "1 from an event until the one that ends it, then 0.", {
    labels: ["event", "vhost", "queue", "queue_type", "bridge", "peer", "subject", "client_username"],
  }),
  lines: counter("broker.log.lines", "{line}", "Lines read from the broker's log.", { since: undefined }),
  overflow: counter("broker.log.overflow", "{line}", "Lines that were lost or not dealt with in full, by `reason`.", {
    labels: ["reason"],
    since: undefined,
  }),
} as const;

const LOG = "the log, if `logs` is set";

export const eventMappings: readonly Mapping[] = [
  { metric: broker.events, from: LOG, note: "each series starts at 0" },
  { metric: events.state, from: LOG, note: "a later polled value overrules it" },
  { metric: broker.loginsRefused, from: LOG },
  { metric: events.lines, from: LOG },
  { metric: events.overflow, from: LOG },
];

/**
 * The name of the log event for a broker's start. A start clears every state that earlier log lines set, such as an
 * alarm.
 */
export const BROKER_STARTED = "broker_started";

/** How far off a broker's start time can be, since it comes from a rounded uptime. */
export const START_SLACK_MS = 15_000;

/**
 * Returns the value that the gateway collected from the broker for a series, or the metric's lowest value if no labels
 * are given. Returns `undefined` unless the value is newer than the log line that it is compared with.
 */
export type Polled = (metric: Metric, labels?: Labels) => number | undefined;

/**
 * Decides from the broker's collected metrics whether a state that its log reported, such as an alarm or a closed
 * queue, still holds. Returns `gone` if the object that the state is about no longer exists, and `undefined` if the
 * metrics do not tell.
 */
export type Overrule = (state: Labels, polled: Polled, role: Role, ageMs: number) => boolean | "gone" | undefined;

/** Converts the value of a 0-or-1 gauge, such as an alarm, to a boolean. A missing value stays `undefined`. */
export function isOn(value: number | undefined): boolean | undefined {
  return value === undefined ? undefined : value > 0;
}
