import { crc32 } from "node:zlib";
import type { Clock } from "../../runtime/clock.js";
import { PORT_DISABLED } from "../../catalog/solace-events.js";
import { overruleSolace, solaceEventNames, solaceParts } from "./log-events.js";
import type { Labels } from "../../model/metric.js";
import { quoted } from "../../model/remote-text.js";
import { jsonFields, type Dialect, type Match, type ParsedLine } from "../logs/dialect.js";
import type { Envelope, Message } from "../logs/input.js";
import { severityOfWord } from "../logs/severity.js";
import { LOCAL_0, parseSyslog } from "../logs/syslog-format.js";

/**
 * Matches the start of an event: an optional syslog tag, the scope (unless the syslog parser took that for the tag),
 * the event's name, and then the VPN and client. The pattern is anchored, since clients choose much of the text that
 * follows.
 */
const EVENT = /^(?:\S+: )??(?:(?:SYSTEM|VPN|CLIENT): |(?=(?:SYSTEM|VPN|CLIENT)_))([A-Z][A-Z0-9_]{2,99}):(?: (\S+) - )?/;
const ENDPOINT =
  /^Message VPN \(\d+\)(?: \S+)?? (?:Queue|(Topic[ -]?Endpoint)) (?!message spool )(?:(.+?) (?=message spool |reject.low)|(\S+))/i;
const BRIDGE = /^Message VPN \(\d+\) \S+ Bridge (\S+)/;
const CACHE = /Cache Instance \(\d+\) (\S+)/;
const USERNAME = /\bClient[ -]?username (\S+)/i;
const SERVICE = /\b(SMF|SEMP|REST|MQTT|AMQP|Web|SSH|Health|Mate|Redundancy)/i;
const PORT = /\bport\D{1,12}(\d{1,5})/i;
/**
 * Pairs of suffixes of Solace event names: the suffix of the event that starts a condition, and that of the event that
 * ends it.
 */
const PAIRS = [
  ["_HIGH", "_HIGH_CLEAR"],
  ["_DOWN", "_UP"],
  ["_LISTEN_PORT_DISABLE", "_LISTEN_PORT_ENABLE"],
  ["_LOST_MSG_STATE", "_LOST_MSG_STATE_CLEAR"],
] as const;
/**
 * Only this many characters of a line are searched for the event's object. The broker names the object first, and the
 * limit bounds the time that the patterns take.
 */
const SUBJECT_CHARS = 1024;
const MAX_LABEL_LENGTH = 256;

const COMMANDS = LOCAL_0 + 1;
const EVENTS = LOCAL_0 + 3;
const SYSTEM = LOCAL_0 + 4;
const JSON_FACILITIES = new Map<unknown, number>([
  ["event", EVENTS],
  ["system", SYSTEM],
]);

export class SolaceDialect implements Dialect {
  readonly events = solaceEventNames;
  readonly overrule = overruleSolace;
  readonly #repeats: Repeats;

  constructor(clock: Clock) {
    this.#repeats = new Repeats(clock);
  }

  unwrap(text: string, outer: Envelope | undefined): Message | undefined {
    const fields = jsonFields(text);
    if (!fields?.event) return undefined;
    return {
      message: `${fields.scope}: ${fields.event}: ${fields.msg ?? ""}`,
      facility: outer?.facility ?? JSON_FACILITIES.get(fields.solFacility),
      severity: severityOfWord(fields.severity) ?? outer?.severity,
      time: fields.time ?? outer?.time,
    };
  }

  parse(line: string, envelope: Envelope | undefined, isLater: boolean): ParsedLine {
    if (isLater) return { continues: true, text: line };
    const inFile = envelope ? undefined : parseSyslog(line);
    const { facility, severity, time } = inFile ?? envelope!;
    const message = inFile?.message ?? line;
    const found = facility === COMMANDS ? null : EVENT.exec(message);
    const counts = found && !this.#repeats.isRepeat(facility, message);
    const match = counts ? matchOf(found, message) : undefined;
    return { continues: false, text: line, severity, time, match, isForeign: !found && facility === undefined };
  }
}

function matchOf([head, event = "", vpn]: RegExpExecArray, message: string): Match {
  const pair = event.startsWith("CLIENT_") ? undefined : PAIRS.find((ends) => ends.some((end) => event.endsWith(end)));
  if (!pair) return { event };
  const [raising, ending] = pair;
  const raises = event.endsWith(raising);
  const state = raises ? event : event.slice(0, -ending.length) + raising;
  const text = message.slice(head.length, head.length + SUBJECT_CHARS).trimStart();
  const subject = event.startsWith("VPN_") ? subjectInVpn(vpn, text) : subjectOnNode(state, text);
  if (!subject || Object.values(subject).some((name) => name.length > MAX_LABEL_LENGTH)) return { event };
  if (raises) return { event, subject, sets: state };
  // An `_UP` line that does not name its object, such as which blade is up, ends no `_DOWN` condition if a polled gauge
  // can tell which object recovered.
  const { object, up } = partOf(state) ?? {};
  return object && up && !subject.subject ? { event } : { event, subject, clears: state };
}

const partOf = (state: string) => solaceParts.find(({ stem }) => state === `${stem}_DOWN`);

function subjectOnNode(state: string, text: string): Labels {
  const patterns = state === PORT_DISABLED ? [SERVICE, PORT] : [partOf(state)?.object];
  const subject = patterns.flatMap((pattern) => pattern?.exec(text)?.[1] ?? []).join(" ");
  return subject ? { subject: quoted(subject) } : {};
}

/**
 * Finds the object that a `VPN_*` event is about. A VPN, its queues and its topic endpoints log events with the same
 * names, and only the text tells them apart.
 */
function subjectInVpn(vhost: string | undefined, text: string): Labels | undefined {
  if (vhost === undefined) return undefined;
  const [, isTopicEndpoint, spaced, queue = spaced] = ENDPOINT.exec(text) ?? [];
  if (queue) return { vhost, queue, ...(isTopicEndpoint && { queue_type: "topic_endpoint" }) };
  for (const [label, pattern] of Object.entries({ bridge: BRIDGE, subject: CACHE, client_username: USERNAME })) {
    const name = pattern.exec(text)?.[1];
    if (name) return { vhost, [label]: name };
  }
  return { vhost };
}

const REPEAT_WINDOW_MS = 10_000;
const REMEMBERED_MESSAGES = 8192;

/**
 * Detects the events that the broker sends on both its event facility and its system facility. Either copy may arrive
 * first, or alone, so a message counts as a repeat only if the same text came on the other facility.
 */
class Repeats {
  /**
   * For each checksum of a message, how many more times it came on the event facility than on the system facility.
   * Every few seconds `#recent` replaces `#older`, so that old checksums are forgotten.
   */
  #recent = new Map<number, number>();
  #older = new Map<number, number>();
  #rotateAt = 0;

  constructor(private readonly clock: Clock) {}

  isRepeat(facility: number | undefined, message: string): boolean {
    if (facility !== EVENTS && facility !== SYSTEM) return false;
    const now = this.clock.monotonic();
    if (now >= this.#rotateAt || this.#recent.size >= REMEMBERED_MESSAGES) {
      this.#older = now < this.#rotateAt + REPEAT_WINDOW_MS ? this.#recent : new Map<number, number>();
      this.#recent = new Map();
      this.#rotateAt = now + REPEAT_WINDOW_MS;
    }
    const key = crc32(message) | 0;
    const side = facility === EVENTS ? 1 : -1;
    const balance = this.#recent.get(key) ?? this.#older.get(key) ?? 0;
    this.#recent.set(key, balance + side);
    return balance * side < 0;
  }
}
