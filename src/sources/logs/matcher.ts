import * as z from "zod";
import type { BrokerConfig } from "../broker-config.js";
import { watching } from "../../catalog/ledger-inputs.js";
import { nameFilter } from "../../model/patterns.js";
import { quoted } from "../../model/remote-text.js";
import type { LogsConfig } from "./config.js";
import { BROKER_STARTED, events, OVERFLOWS, type Overflow } from "../../catalog/events.js";
import { broker as shared } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { Labels } from "../../model/metric.js";
import type { RecentEvent, SourceContext } from "../source.js";
import type { Dialect, Match, ParsedLine } from "./dialect.js";
import { ForgedLineDetector } from "./forged-lines.js";
import { Forwarder, logEntry } from "./forwarder.js";
import type { Envelope, Sink } from "./input.js";
import { savedStates, States } from "./states.js";
import { Counts } from "./counts.js";
import { timeOf } from "./time.js";

const counts = z.record(z.string(), z.number());
export const matcherCounts = z.object({
  events: counts,
  resumed: counts.optional(),
  logins: counts.optional(),
  resumedLogins: counts.optional(),
  lines: counts,
});
/**
 * What is saved about a broker's log across a restart: the event counts and the log entry that have not reached the
 * exporters yet, and the lasting conditions, such as alarms, that log lines started or ended.
 */
export const matcherState = matcherCounts.extend({ states: savedStates, open: logEntry.optional() });
type MatcherState = z.output<typeof matcherState>;

const LOGIN_REFUSED = "authentication_failed";
const RECENT_EVENTS = 50;
const RECENT_LENGTH = 400;
/**
 * After this many consecutive lines in an unknown format, the gateway warns. It is more than a banner or a stack trace
 * has.
 */
const MAX_FOREIGN_LINES = 500;
const OTHER = "other";
/** The most users whose refused logins get a series of their own. The others count as `other`. */
const MAX_USERS = 100;
const MAX_USER_LENGTH = 128;
/**
 * The counter key for the number of log lines read. The other keys in `#lines` count the lines that were cut or
 * dropped, by reason.
 */
const READ = "read";

interface Finding {
  readonly match: Match;
  readonly line: ParsedLine;
  readonly readMs: number;
}

/**
 * Recognizes events in a broker's log lines. It counts the events, tracks lasting conditions such as alarms, keeps the
 * most recent events for the status page, and passes lines on to be exported as OTLP logs.
 */
export class Matcher implements Sink {
  readonly maxLineBytes: number;
  readonly forwarder: Forwarder | undefined;
  /** Whether something has changed that should be saved before the next collection. */
  hasUnsavedChanges = false;
  /** Called after each message while there are unsaved changes. */
  onUnsavedChanges: (() => void) | undefined;
  readonly #events: Counts;
  /** Refused logins by user. */
  readonly #logins: Counts;
  readonly #lines: Counts;
  readonly #states: States;
  readonly #maxNames: number;
  readonly #isWanted: (subject: Labels) => boolean;
  /**
   * Whether a line's own time is used. For syslog it is not, since that time comes from another host's clock and the
   * time of arrival is close enough.
   */
  readonly #trustsTimes: boolean;
  #recent: { event: string; line: ParsedLine; readMs: number }[] = [];
  readonly #forgedLines = new ForgedLineDetector<Finding>((finding, mayBeForged) => this.#decide(finding, mayBeForged));
  /**
   * How many more lines in an unknown format are tolerated without a warning. It is 0 until one line has been
   * understood.
   */
  #unknownLinesLeft = 0;
  #foreignLine = "";

  constructor(
    private readonly dialect: Dialect,
    { vhosts, queues, logs }: BrokerConfig & { logs: LogsConfig },
    private readonly context: SourceContext,
    saved: MatcherState | undefined,
  ) {
    this.maxLineBytes = context.settings.limits.max_line_size;
    this.#events = new Counts(dialect.events, saved?.events, saved?.resumed);
    this.#logins = new Counts([], saved?.logins, saved?.resumedLogins);
    this.#lines = new Counts([READ, ...Object.keys(OVERFLOWS)], saved?.lines);
    this.#states = new States(logs.max_states, dialect.overrule, context, saved?.states);
    this.#maxNames = dialect.events.length + logs.max_event_names;
    this.#trustsTimes = logs.syslog === undefined;
    const isWantedQueue = nameFilter(queues);
    this.#isWanted = ({ vhost, queue }) =>
      (vhost === undefined || !vhosts || vhosts.includes(vhost)) && (queue === undefined || isWantedQueue(queue));
    if (logs.forward !== "off") this.forwarder = new Forwarder(logs.forward === "all", context, this, saved?.open);
  }

  take(text: string, outer?: Envelope): void {
    const inner = this.dialect.unwrap?.(text, outer);
    const message = inner?.message ?? text;
    const envelope = inner ?? outer;
    if (!message.includes("\n")) this.#takeLine(message, envelope, false);
    else message.split("\n").forEach((line, index) => this.#takeLine(line, envelope, index > 0));
    if (this.hasUnsavedChanges) this.onUnsavedChanges?.();
  }

  overflow(reason: Overflow, count = 1): void {
    this.#lines.add(reason, count);
  }

  drained(): Promise<void> {
    return this.forwarder?.drained() ?? Promise.resolve();
  }

  /** Called every second. */
  tick(): void {
    this.#forgedLines.tick();
    if (this.forwarder?.tick()) this.hasUnsavedChanges = true;
  }

  /** Called when no more lines will come. */
  finish(): void {
    this.#forgedLines.finish();
    this.forwarder?.closeEntry();
  }

  report(out: Collection): void {
    const anew = out.table.live.length === 0;
    for (const [event, value] of this.#events.stage(anew)) out.add(shared.events, value, { event });
    for (const [user, value] of this.#logins.stage(anew)) out.add(shared.loginsRefused, value, { user });
    if (this.dialect.events.includes(LOGIN_REFUSED) && this.#unknownLinesLeft >= 0) out.add(watching.logins, 1);
    for (const [reason, value] of this.#lines.stage(anew)) {
      if (reason === READ) out.add(events.lines, value);
      else out.add(events.overflow, value, { reason });
    }
    if (this.#events.isRising) this.hasUnsavedChanges = true;
    this.#states.report(out);
    if (this.#unknownLinesLeft < 0) {
      out.warn({
        code: "LOG_FORMAT_UNKNOWN",
        message: `the log's lines are in a form that cannot be read, so no event is counted: ${quoted(this.#foreignLine, 200)}`,
        hint: "check that logs names this broker's own log, with nothing added to its lines",
      });
    }
    const pending = this.#lines.pending();
    for (const [reason, { what, hint }] of Object.entries(OVERFLOWS)) {
      if (pending[reason]) out.warn({ code: "LOG_OVERFLOW", message: `${pending[reason]} ${what}`, hint });
    }
  }

  /** Called when the values from `report` have reached the exporters' queues. */
  commit(): void {
    this.#events.commit();
    this.#logins.commit();
    this.#lines.commit();
  }

  state(asExported = true): MatcherState {
    const open = this.forwarder?.open;
    // The line counters start at 0 in each run, so their rise is kept until it is known to be exported.
    const lines = this.#lines.pending();
    return { ...this.counts(asExported), lines, states: this.#states.all(), open: open && { ...open } };
  }

  /** @param asExported Whether to assume that the values from the last `report` have reached the exporters' queues. */
  counts(asExported: boolean): z.output<typeof matcherCounts> {
    const { pending: events, resumed } = this.#events.toSave(asExported);
    const { pending: logins, resumed: resumedLogins } = this.#logins.toSave(asExported);
    // Events from lines that a client may have forged are saved under their `_unconfirmed` names, since the next run
    // will not see the later lines that would show whether they are real.
    for (const { match } of this.#forgedLines.held) {
      if (match.unconfirmed) events[match.unconfirmed] = (events[match.unconfirmed] ?? 0) + 1;
    }
    return { events, resumed, logins, resumedLogins, lines: this.#lines.toSave(asExported).pending };
  }

  recent(): RecentEvent[] {
    return this.#recent
      .slice(-RECENT_EVENTS)
      .reverse()
      .map(({ event, line, readMs }) => ({
        timeMs: Math.floor(timeOf(line.time) ?? readMs),
        event,
        text: quoted(line.text, RECENT_LENGTH),
      }));
  }

  #takeLine(text: string, envelope: Envelope | undefined, isLater: boolean): void {
    const line = this.#forgedLines.isInside ? { continues: true, text } : this.dialect.parse(text, envelope, isLater);
    this.#lines.add(READ);
    if (!line.isForeign) this.#unknownLinesLeft = MAX_FOREIGN_LINES;
    else if (--this.#unknownLinesLeft === -1) this.#foreignLine = text;
    if (line.laterMatch) this.#find(line.laterMatch, line);
    this.#forgedLines.take(text, line.match && this.#find(line.match, line), line.opens);
    if (!this.forwarder) return;
    this.forwarder.add(line);
    this.hasUnsavedChanges = true;
  }

  /**
   * Counts an event at once if it does not matter whether a client forged the line. If that does matter, or if the line
   * starts or ends a lasting condition, the event is returned, to be handled by `#decide` once forgery is known or
   * ruled out.
   */
  #find(match: Match, line: ParsedLine): Finding | undefined {
    const { event, unconfirmed, sets, clears, ends } = match;
    const finding = { match, line, readMs: this.context.clock.now() };
    if (event !== undefined && unconfirmed === undefined) this.#count(event, finding);
    return (unconfirmed ?? sets ?? clears ?? ends) !== undefined || event === BROKER_STARTED ? finding : undefined;
  }

  #count(event: string, { match, line, readMs }: Finding): void {
    if (event === LOGIN_REFUSED && match.subject?.user !== undefined) {
      const user = quoted(match.subject.user, MAX_USER_LENGTH);
      this.#logins.add(this.#logins.has(user) || this.#logins.size < MAX_USERS ? structuredClone(user) : OTHER);
    }
    const hasRoom = this.#events.has(event) || this.#events.size < this.#maxNames;
    this.#events.add(hasRoom ? event : OTHER);
    if (!hasRoom) this.overflow("event_names");
    if (this.#recent.push({ event, line, readMs }) > 2 * RECENT_EVENTS) this.#recent.splice(0, RECENT_EVENTS);
    this.hasUnsavedChanges = true;
  }

  #decide(finding: Finding, mayBeForged: boolean): void {
    const { match, line, readMs } = finding;
    const { event, unconfirmed, sets, clears, ends, subject = {} } = match;
    if (unconfirmed !== undefined) this.#count(mayBeForged ? unconfirmed : event!, finding);
    const state = sets ?? clears ?? ends;
    if (mayBeForged || (ends !== undefined && !this.#states.isActive({ event: ends, ...subject }))) return;
    this.hasUnsavedChanges = true;
    const timeMs = Math.min(readMs, (this.#trustsTimes ? timeOf(line.time) : undefined) ?? readMs);
    if (event === BROKER_STARTED) this.#states.endAll(timeMs);
    if (state === undefined || !this.#isWanted(subject)) return;
    if (!this.#states.set({ event: state, ...subject }, sets !== undefined, timeMs)) this.overflow("states");
  }
}
