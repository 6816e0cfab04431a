/**
 * An index of the queue names of a series table, for searching and sorting. Decoding the labels of 200,000 queues one
 * by one takes several hundred milliseconds, so the index decodes thousands of names in one call. It is built when the
 * page first asks, grows with the table, and is freed when nobody has used it for a while.
 */
import { ProtobufReader } from "../../bytes/protobuf.js";
import type { Labels } from "../../model/metric.js";
import type { SeriesTable } from "../../store/series-table.js";

const CHUNK_LENGTH = 4096;
const UNUSED_MS = 2 * 60_000;
const SEPARATOR = 0;
const [QUEUE_KEY, VHOST_KEY] = [Buffer.from("queue"), Buffer.from("vhost")];

export type TeamFinder = (labels: Labels) => string | undefined;

const indexes = new Map<SeriesTable, { index: QueueNames; expiry: NodeJS.Timeout }>();

/** Gives one spelling to all the cases of a text: ß and SS, σ and ς, İ and i, and é however it is composed. */
export function foldCase(text: string): string {
  return text.normalize().toLowerCase().toUpperCase().replaceAll("I\u0307", "I");
}

export function queueNamesOf(table: SeriesTable): QueueNames {
  let entry = indexes.get(table);
  if (!entry) {
    entry = { index: new QueueNames(table), expiry: setTimeout(() => indexes.delete(table), UNUSED_MS).unref() };
    indexes.set(table, entry);
  }
  entry.expiry.refresh();
  return entry.index;
}

/** Each array is indexed by label set id, and is valid from the end of `update` until the next `await`. */
export class QueueNames {
  /** In `foldCase` spelling. Empty for a label set that names no queue. */
  names: string[] = [];
  /** Indexes into `vhosts`. */
  vhostIds: number[] = [];
  vhosts: string[] = [];
  /** Filled only if `update` was given a `teamOf`. */
  teams: (string | undefined)[] = [];
  #vhostIdByName = new Map<string, number>();
  #generation = -1;
  #teamOf: TeamFinder | undefined;

  constructor(private readonly table: SeriesTable) {}

  /** Adds the label sets that the table has gained. The table may change at each `yield`. */
  *update(teamOf?: TeamFinder): Generator<void, void> {
    const { table } = this;
    for (;;) {
      if (table.generation !== this.#generation) this.#clear();
      if (teamOf && teamOf !== this.#teamOf) [this.#teamOf, this.teams] = [teamOf, []];
      const { count } = table.labelSets;
      if (this.names.length < count) this.#addNames(Math.min(count, this.names.length + CHUNK_LENGTH));
      else if (teamOf && this.teams.length < count) this.#addTeams(Math.min(count, this.teams.length + CHUNK_LENGTH));
      else return;
      yield;
    }
  }

  #clear(): void {
    this.#generation = this.table.generation;
    [this.names, this.vhostIds, this.vhosts, this.teams] = [[], [], [], []];
    this.#vhostIdByName.clear();
  }

  #addNames(to: number): void {
    const [names, vhosts] = [new JoinedTexts(), new JoinedTexts()];
    for (let id = this.names.length; id < to; id++) {
      // Each attribute is a message of a key and an AnyValue. Setting `to` to `from` steps into a message.
      const reader = new ProtobufReader(this.table.labelSets.bytes(id));
      while (reader.next()) {
        reader.to = reader.from;
        reader.next();
        const texts = isKey(reader, QUEUE_KEY) ? names : isKey(reader, VHOST_KEY) ? vhosts : undefined;
        reader.next();
        reader.to = reader.from;
        reader.next();
        texts?.append(reader);
      }
      names.endText();
      vhosts.endText();
    }
    this.names.push(...foldCase(names.toString()).split("\0"));
    let [previous, id] = [undefined as string | undefined, 0];
    for (const vhost of vhosts.toString().split("\0")) {
      if (vhost !== previous) id = this.#vhostId((previous = vhost));
      this.vhostIds.push(id);
    }
  }

  #vhostId(vhost: string): number {
    if (!this.#vhostIdByName.has(vhost)) this.#vhostIdByName.set(vhost, this.vhosts.push(vhost) - 1);
    return this.#vhostIdByName.get(vhost)!;
  }

  #addTeams(to: number): void {
    for (let id = this.teams.length; id < to; id++)
      this.teams.push(this.names[id] ? this.#teamOf!(this.table.labelSets.labels(id)) : undefined);
  }
}

function isKey({ buffer, from, to }: ProtobufReader, key: Buffer): boolean {
  if (to - from !== key.length) return false;
  for (let at = 0; at < key.length; at++) if (buffer[from + at] !== key[at]) return false;
  return true;
}

/** Collects UTF-8 texts with a NUL between them. A NUL within a text is replaced. */
class JoinedTexts {
  #bytes = Buffer.allocUnsafe(1 << 12);
  #length = 0;

  append({ buffer, from, to }: ProtobufReader): void {
    this.#reserve(to - from);
    const bytes = this.#bytes;
    let length = this.#length;
    for (let at = from; at < to; at++) bytes[length++] = buffer[at]! || SEPARATOR + 1;
    this.#length = length;
  }

  endText(): void {
    this.#reserve(1);
    this.#bytes[this.#length++] = SEPARATOR;
  }

  toString(): string {
    return this.#bytes.toString("utf8", 0, this.#length - 1);
  }

  #reserve(count: number): void {
    if (this.#length + count > this.#bytes.length)
      this.#bytes = Buffer.concat([this.#bytes], 4 * (this.#length + count));
  }
}
