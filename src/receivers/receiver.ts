/**
 * The interface that each kind of receiver implements. Received points bypass the store, and go straight to the
 * backlogs.
 */
import type * as z from "zod";
import type { Forwarder } from "../exporters/forwarder.js";
import type { Problem } from "../model/errors.js";
import type { Rule } from "../process/relabel/config.js";
import type { Clock } from "../runtime/clock.js";
import type { Address } from "../runtime/listener/listen.js";
import type { Logger } from "../runtime/log.js";
import type { Pool } from "../runtime/pool.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { KeyPairFiles } from "../schema/key-pair.js";
import type { Limits } from "../schema/limits.js";
import type { Secret } from "../schema/secret.js";

export interface ReceiverConfig {
  readonly type: string;
  readonly name?: string;
  readonly token?: Secret;
}

/** A type of receiver, such as OTLP, as listed in table.ts. */
export interface ReceiverKind<Config extends ReceiverConfig = ReceiverConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `receivers`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /** The addresses that the receiver listens on, by their configuration keys. */
  addresses(config: Config): Record<string, Address>;
  /** Imports the receiver's code. The receiver starts to listen when `configure` is first called. */
  create(context: ReceiverContext): Promise<Receiver<Config>>;
}

/** The top-level settings that concern a receiver. */
export interface GatewaySettings {
  readonly limits: Limits;
  readonly relabel: readonly Rule[];
  readonly server: {
    readonly token?: Secret;
    readonly tls?: KeyPairFiles;
    readonly allowed_hosts: readonly string[];
    readonly timeout: number;
  };
}

export interface ReceiverContext {
  readonly forwarder: Forwarder;
  readonly pool: Pick<Pool, "run">;
  readonly state: SavedState;
  /** The folder for state that changes with every request, and so is too large and too busy for `state`. */
  readonly directory: string;
  readonly clock: Clock;
  readonly log: Logger;
}

/** A receiver's counters and recent problems. The counters start when the receiver is first configured. */
export interface ReceiverReport {
  readonly points: Readonly<Record<"accepted" | "invalid" | "filtered" | "collided" | "over_limit", number>>;
  /** The number of refused requests, by error code. */
  readonly refusals: ReadonlyMap<string, number>;
  /** The recent problems, one for each error code. */
  readonly problems: readonly Problem[];
}

export interface Receiver<Config extends ReceiverConfig = ReceiverConfig> {
  /**
   * Opens and closes listeners. A listener that keeps its address keeps its connections. Rejects with `LISTEN_FAILED`.
   */
  configure(config: Config, settings: GatewaySettings): Promise<void>;
  report(): ReceiverReport;
  close(): Promise<void>;
}
