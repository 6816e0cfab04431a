import type { Piscina } from "piscina";
import { GatewayError, toProblem } from "../model/errors.js";
import { tuneV8 } from "./v8-tuning.js";
import type { Logger } from "./log.js";

/**
 * How long an idle worker is kept. It is longer than any usual interval, so that workers keep their optimized code from
 * one collection to the next.
 */
const IDLE_MS = 10 * 60_000;

export interface PoolStatus {
  /** Workers that are running now. */
  workers: number;
  /** The most tasks that ever ran at once. */
  peakBusy: number;
  /** Tasks that were run again after their worker failed. */
  retries: number;
}

/**
 * Parses and encodes large payloads on worker threads, and starts only as many workers as the load needs. piscina is
 * not loaded until the first task.
 */
export class Pool {
  #piscina: Promise<Piscina> | undefined;
  #started: Piscina | undefined;
  #peakBusy = 0;
  #retries = 0;
  /** How many tasks may run at once. piscina starts a worker only for a task that finds none idle. */
  #concurrency = 1;
  #running = 0;
  readonly #waiting: (() => void)[] = [];

  constructor(
    readonly size: number,
    private readonly log: Logger,
  ) {}

  /** The workers that are running now. */
  get threads(): Piscina["threads"] {
    return this.#started?.threads ?? [];
  }

  status(): PoolStatus {
    return { workers: this.threads.length, peakBusy: this.#peakBusy, retries: this.#retries };
  }

  async close(): Promise<void> {
    await (await this.#piscina)?.destroy();
  }

  /**
   * Runs the task `name`, which is a file in workers/.
   * @param wantedWorkers How many workers the whole job, of which this task is a part, could keep busy. Callers count
   * one for each few tens of milliseconds of work, since a worker costs 14 MiB.
   */
  async run<Result>(name: string, task: unknown, wantedWorkers: number): Promise<Result> {
    const piscina = await (this.#piscina ??= this.#start());
    const started = this.#running > 0 || piscina.threads.length > 0 ? this.#concurrency : 1;
    this.#concurrency = Math.min(this.size, Math.max(started, Math.ceil(wantedWorkers)));
    await new Promise<void>((resolve) => {
      this.#waiting.push(resolve);
      this.#admit();
    });
    try {
      return await this.#attempt(piscina, name, task);
    } finally {
      this.#running--;
      this.#admit();
    }
  }

  #admit(): void {
    for (; this.#running < this.#concurrency && this.#waiting.length > 0; this.#running++) this.#waiting.shift()!();
  }

  /**
   * Runs a task, and runs it again if its worker dies. That is safe because a task changes nothing but its own output.
   */
  async #attempt<Result>(piscina: Piscina, name: string, task: unknown): Promise<Result> {
    const filename = new URL(`../../workers/${name}.js`, import.meta.url).href;
    for (let attempt = 1; ; attempt++) {
      try {
        const result = piscina.run(task, { filename }) as Promise<Result>;
        this.#peakBusy = Math.max(this.#peakBusy, piscina.threads.length - piscina.idleThreads);
        return await result;
      } catch (error) {
        const message = `a worker failed at ${name}: ${toProblem(error).message}`;
        if (attempt > this.size) throw new GatewayError("WORKER_FAILED", { message, cause: error });
        this.#retries++;
        this.log.warn({ code: "WORKER_FAILED", hint: toProblem(error).hint }, `${message}; its task runs again`);
      }
    }
  }

  async #start(): Promise<Piscina> {
    const { Piscina } = await import("piscina");
    this.#started = new Piscina({
      minThreads: 0,
      maxThreads: this.size,
      idleTimeout: IDLE_MS,
      recordTiming: false,
      resourceLimits: { maxYoungGenerationSizeMb: 3 },
    });
    this.#started.on("error", (error) => this.log.warn({ code: "WORKER_FAILED" }, toProblem(error).message));
    this.#started.on("workerCreate", tuneV8);
    return this.#started;
  }
}
