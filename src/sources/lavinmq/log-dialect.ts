import type { Labels } from "../../model/metric.js";
import {
  eventsOf,
  finderOf,
  matcherOf,
  type ClientText,
  type Dialect,
  type Match,
  type ParsedLine,
} from "../logs/dialect.js";
import type { Envelope } from "../logs/input.js";
import { SEVERITY_OF_PRIORITY, severityOfWord } from "../logs/severity.js";
import { lavinmqEvents, lavinmqOverrule, LISTENER_FAILED, QUEUE_CLOSED } from "./log-events.js";

/**
 * Matches what comes before a line's message: the time and level (or under systemd a priority, which journald removes),
 * the source, and metadata in brackets whose values are quoted and escaped.
 */
const HEAD = /^(?:(\d{4}-\d\d-\d\dT\S+) +([A-Z]+) |<([0-7])> | ?)lmq[\w.]*(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])* /;
const QUEUE = /^[^[]*\[queue: "((?:[^"\\]|\\.){0,999})", vhost: "((?:[^"\\]|\\.){0,999})"/;
/**
 * Starts the error that LavinMQ logs when a queue's files fail to load. LavinMQ still logs "Loaded … segments"
 * afterwards, although the queue is closed.
 */
const ABORTED_LOAD = "Could not initialize segment, ";

/** The most bytes that a client's login, including its user name, can have. LavinMQ refuses a larger login frame. */
const LOGIN = 4096;
/** Room for two AMQP names of 255 bytes, and for the words around them. */
const NAMES = 600;
const MQTT_STRINGS = 2 * 65_535;
const QUOTE = /"$/;
const ANYWHERE = /$/;

/** The log messages that contain a client's text without escaping it. The first pattern that matches applies. */
const clientTextIn = finderOf<ClientText & { message: RegExp }>([
  { message: /^Authentication failure for user "/, end: QUOTE, longest: LOGIN },
  { message: /^(?:User|VHost) "/, end: /" not found$/, longest: LOGIN },
  { message: /^authentication failed for user "/, end: /": /, longest: LOGIN },
  { message: /^Access denied for user "/, end: QUOTE, longest: NAMES },
  { message: /^[A-Z][a-z]+ [a-z]+ channel=\d+ reason="(?!Server low on disk space)/, end: QUOTE, longest: NAMES },
  { message: /^method=\S+ path=\S+ status=\d+ (?:error|message)="/, end: QUOTE, longest: LOGIN },
  // After this message, LavinMQ logs an exception on the next line that quotes the login mechanism which the client
  // asked for.
  { message: /^Error while \S+ tried to establish connection/, end: / \([\w:]+\)$/, longest: NAMES },
  { message: /^(?:Connect error|Received invalid Connect packet:) #</, end: />$/, longest: MQTT_STRINGS },
  { message: /^Rejecting subscribe from client_id=/, end: / in vhost '/, longest: MQTT_STRINGS },
  { message: /^(?:Closing, |Failed to publish will: )/, end: ANYWHERE, longest: NAMES },
]);
const firstMatch = matcherOf(lavinmqEvents);

export class LavinmqDialect implements Dialect {
  readonly events = eventsOf(lavinmqEvents);
  readonly overrule = lavinmqOverrule;
  #severity: number | undefined;
  /** The queue whose load has failed, so that its next "Loaded" line must be ignored. */
  #aborted: string | undefined;

  parse(line: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine {
    const [head, time, level, priority] = (isLater ? null : HEAD.exec(line)) ?? [];
    if (!isLater && LISTENER_FAILED.test(line)) {
      const severity = severityOfWord("FATAL");
      return { continues: false, text: line, severity, time: envelope?.time, match: firstMatch(line) };
    }
    if (head === undefined || !(time ?? priority ?? envelope)) {
      // Each line of a stack trace is a message of its own in the journal, with the priority of the first.
      const continues = isLater || envelope?.severity === this.#severity;
      this.#severity = envelope?.severity;
      return { continues, text: line, severity: envelope?.severity, time: envelope?.time, isForeign: true };
    }
    const message = line.slice(head.length);
    this.#severity = envelope?.severity;
    return {
      continues: false,
      text: line,
      severity: severityOfWord(level) ?? SEVERITY_OF_PRIORITY[Number(priority)] ?? envelope?.severity,
      time: time ?? envelope?.time,
      match: this.#match(head, message),
      opens: clientTextIn(message),
    };
  }

  #match(head: string, message: string): Match | undefined {
    const match = firstMatch(message);
    if ((match?.sets ?? match?.ends) !== QUEUE_CLOSED) return match;
    const subject = queueIn(head);
    const queue = JSON.stringify(subject);
    if (message.startsWith(ABORTED_LOAD)) this.#aborted = queue;
    else if (match?.ends && this.#aborted === queue) return (this.#aborted = undefined);
    return { ...match, subject };
  }
}

function queueIn(head: string): Labels {
  const [, queue, vhost] = QUEUE.exec(head) ?? [];
  return queue === undefined ? {} : { vhost: unescaped(vhost!), queue: unescaped(queue) };
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", e: "\x1b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** Undoes the escaping that Crystal's `inspect` applies to names in LavinMQ's log. */
function unescaped(text: string): string {
  return text.replace(/\\(?:u([\dA-F]{4})|(.))/g, (_, code: string | undefined, sign: string) =>
    code === undefined ? (ESCAPES[sign] ?? sign) : String.fromCharCode(Number.parseInt(code, 16)),
  );
}
