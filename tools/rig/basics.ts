import { randomUUID } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, type RequestListener, type ServerOptions } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));

/** The optional folder beside the checkout that holds reference material from other projects. */
export const SHARED = join(ROOT, "../shared");
/**
 * The `skip` option for a test that reads reference files from `../shared`. The test is skipped if that folder is
 * missing.
 */
export const withoutShared = existsSync(SHARED) ? false : "../shared is not there";

/** Something that runs clean-up functions when it ends: a test's context, or one measurement of the benchmark. */
export interface Scope {
  after(cleanup: () => unknown): void;
}

const cleanups = new WeakMap<Scope, (() => unknown)[]>();

/**
 * Registers a clean-up function for the end of a test. Unlike with `t.after`, the functions run in reverse order of
 * registration.
 */
export function defer(t: Scope, cleanup: () => unknown): void {
  if (!cleanups.has(t)) {
    cleanups.set(t, []);
    t.after(async () => {
      for (const next of cleanups.get(t)!.reverse()) await next();
    });
  }
  cleanups.get(t)!.push(cleanup);
}

/** The bytes of a file, unpacked if it ends in `.gz`. */
export function readBytes(path: string): Buffer {
  return path.endsWith(".gz") ? gunzipSync(readFileSync(path)) : readFileSync(path);
}

/** Reads a file under test/fixtures. */
export function fixture(path: string): Buffer {
  return readBytes(join(ROOT, "test/fixtures", path));
}

export function temporaryDirectory(t: Scope): string {
  const directory = mkdtempSync(join(tmpdir(), "brokerscope-"));
  defer(t, () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Serves `handler` on a free loopback port until the test ends. Returns the url. */
export async function serve(t: Scope, handler: RequestListener, options: ServerOptions = {}): Promise<string> {
  const server = createServer(options, handler);
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  defer(t, () => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Repeats `attempt` until it returns without throwing, and returns what it returned. */
export async function eventually<Result>(attempt: () => Result | Promise<Result>, timeoutMs = 20_000): Promise<Result> {
  for (const deadline = Date.now() + timeoutMs, started = Date.now(); ;) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(Math.min(500, 5 + (Date.now() - started) / 10));
  }
}

/**
 * A fake clock that starts as if the host had just booted, and moves only when a test moves it. `advance` moves both
 * the wall clock and the monotonic clock, and `step` moves only the wall clock.
 */
export function fakeClock(startMs = Date.UTC(2027, 0, 1)) {
  let elapsedMs = 0;
  let offsetMs = startMs;
  const id = randomUUID();
  return {
    now: () => offsetMs + elapsedMs,
    monotonic: () => elapsedMs,
    boot: () => ({ id, uptimeMs: elapsedMs }),
    advance: (ms: number) => void (elapsedMs += ms),
    step: (ms: number) => void (offsetMs += ms),
  };
}

/** Seeded randomness for property tests. */
export function seeded(seed: number) {
  let state = seed;
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  };
  const below = (limit: number) => Math.floor(next() * limit);
  const pick = <Item>(choices: readonly Item[]) => choices[below(choices.length)]!;
  const text = (pieces: readonly string[], most: number) =>
    Array.from({ length: below(most + 1) }, () => pick(pieces)).join("");
  const shuffled = <Item>(items: readonly Item[]) =>
    items
      .map((item) => [next(), item] as const)
      .sort((a, b) => a[0] - b[0])
      .map(([, item]) => item);
  return { next, below, pick, text, shuffled };
}
