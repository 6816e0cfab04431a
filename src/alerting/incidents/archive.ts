import { toProblem } from "../../model/errors.js";
import type { Logger } from "../../runtime/log.js";
import { newestFirst, type IncidentFiles } from "./files.js";
import { incident as whole, outline, type Incident, type Outline } from "./incident.js";

interface Entry {
  readonly outline: Outline;
  readonly bytes: number;
  /** The whole incident, kept in memory only while its file cannot be written. */
  readonly unwritten?: Incident;
}

/**
 * The incidents on disk, limited to a total size. Only a summary of each, without charts and timeline, stays in memory.
 * The caller must await each method before calling the next.
 */
export class Archive {
  readonly #entries = new Map<string, Entry>();
  #bytes = 0;
  #isRefused = false;

  constructor(
    private readonly files: IncidentFiles,
    private readonly maxBytes: () => number,
    private readonly log: Logger,
  ) {}

  /**
   * Reads the summary of each incident file. An unreadable file is not deleted, since a later version may have written
   * it.
   */
  async load(): Promise<void> {
    const warn = (error: unknown): undefined => {
      const { code, message, hint } = toProblem(error);
      this.log.warn({ code, hint }, message);
    };
    for (const id of (await this.files.ids().catch(warn)) ?? []) {
      const found = await this.files.read(id, outline).catch(warn);
      if (found) this.#enter(found.incident, found.bytes);
    }
    await this.#trim();
    this.files.claimReserve(this.maxBytes());
  }

  /** The summaries of all stored incidents, newest first. */
  outlines(): Outline[] {
    return [...this.#entries.values()].map((entry) => entry.outline).sort(newestFirst);
  }

  async read(id: string): Promise<Incident | undefined> {
    const entry = this.#entries.get(id);
    return entry && (entry.unwritten ?? (await this.files.read(id, whole)).incident);
  }

  async keep(incident: Incident): Promise<void> {
    await this.#write(incident);
    await this.#trim();
  }

  /** Tries again to write the incidents whose files could not be written. */
  async retry(): Promise<void> {
    for (const { unwritten } of [...this.#entries.values()]) {
      if (unwritten && !(await this.#write(unwritten))) return;
    }
  }

  get isRefused(): boolean {
    return this.#isRefused;
  }

  async #write(incident: Incident): Promise<boolean> {
    try {
      this.#enter(incident, await this.files.write(incident));
      this.#isRefused &&= [...this.#entries.values()].some(({ unwritten }) => unwritten);
      return true;
    } catch (error) {
      const message = `incidents stay in memory until they can be written: ${toProblem(error).message}`;
      if (!this.#isRefused) this.log.warn({ code: "STATE_UNWRITABLE", path: this.files.directory }, message);
      this.#isRefused = true;
      this.#enter(incident, JSON.stringify(incident).length, incident);
      return false;
    }
  }

  #enter(incident: Outline, bytes: number, unwritten?: Incident): void {
    this.#bytes += bytes - (this.#entries.get(incident.id)?.bytes ?? 0);
    this.#entries.set(incident.id, { outline: outline.parse(incident), bytes, unwritten });
  }

  /**
   * Deletes incidents until the rest fit in `incidents.max_size`. The incidents that ended longest ago are deleted
   * first, and open incidents last.
   */
  async #trim(): Promise<void> {
    const endOf = ({ outline: { endedMs } }: Entry): number => endedMs ?? Infinity;
    while (this.#bytes > this.maxBytes()) {
      // A full archive deletes about one incident for each that it writes, so a scan costs less than a sort.
      const entry = [...this.#entries.values()].reduce((oldest, next) => (endOf(next) < endOf(oldest) ? next : oldest));
      this.#entries.delete(entry.outline.id);
      this.#bytes -= entry.bytes;
      // A failure is ignored: if the file cannot be deleted, writes fail too, and that is already logged.
      await this.files.remove(entry.outline.id).catch(() => {});
    }
  }
}
