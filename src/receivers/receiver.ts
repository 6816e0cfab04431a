/** All that the rest of the gateway knows of a way in for pushed points. They go past the store, to the backlogs. */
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

/** One row of the table of receivers. */
export interface ReceiverKind<Config extends ReceiverConfig = ReceiverConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `receivers`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /** Where it listens, by the key that says so. */
  addresses(config: Config): Record<string, Address>;
  /** Imports the receiver's code. It listens from its first `configure` on. */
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

/** Counts are since the receiver was first configured. */
export interface ReceiverReport {
  readonly points: Readonly<Record<"accepted" | "invalid" | "filtered" | "collided" | "over_limit", number>>;
  /** Requests, by the code of the refusal. */
  readonly refusals: ReadonlyMap<string, number>;
  /** What has lately gone wrong, one for each code. */
  readonly problems: readonly Problem[];
}

export interface Receiver<Config extends ReceiverConfig = ReceiverConfig> {
  /** A listener whose address stays keeps its connections. Rejects with `LISTEN_FAILED`. */
  configure(config: Config, settings: GatewaySettings): Promise<void>;
  report(): ReceiverReport;
  close(): Promise<void>;
}
