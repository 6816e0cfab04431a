import { jsonObject } from "./dialect.js";

/**
 * The prefix that containerd and CRI-O put on a line: the time, the stream, and `P` for a partial line or `F` for a
 * full one.
 */
const CRI = /^\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([PF])(?: |$)/;

/**
 * Removes a container runtime's prefix or JSON wrapper from the lines of a file, and joins the lines that the runtime
 * split.
 */
export class ContainerLines {
  /** @param parts For each stream, the start of a line whose end has not been read yet. */
  constructor(
    private readonly maxLength: number,
    private readonly onLine: (text: string, wasCut: boolean) => void,
    readonly parts: { stdout?: string; stderr?: string } = {},
  ) {}

  take(line: string, wasCut: boolean): void {
    const [head, stream, tag] = CRI.exec(line) ?? [];
    if (head !== undefined) return this.#join(stream, line.slice(head.length), tag === "F");
    const docker = line.startsWith('{"log":') ? jsonObject(line) : undefined;
    if (typeof docker?.log !== "string") return this.onLine(line, wasCut);
    this.#join(docker.stream, docker.log.replace(/\r?\n$/, ""), docker.log.endsWith("\n"));
  }

  #join(name: unknown, part: string, isLast: boolean): void {
    const stream = name === "stderr" ? name : "stdout";
    const before = this.parts[stream] ?? "";
    const text = before.length > this.maxLength ? before : before + part;
    this.parts[stream] = isLast ? undefined : text;
    if (isLast && text !== "") this.onLine(text.slice(0, this.maxLength), text.length > this.maxLength);
  }
}
