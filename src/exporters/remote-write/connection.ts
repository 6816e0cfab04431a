import type { Options } from "../../formats/remote-write/fields.js";
import { StoredRequest } from "../../formats/remote-write/stored.js";
import { metricFilter } from "../config.js";
import { HttpTransport, outcomeOfFailure, type BackendReply } from "../http-transport.js";
import type { Codec, Connection, Outcome, StoredPayload, Transport } from "../protocol.js";
import { codecOf } from "./codec.js";
import type { RemoteWriteConfig } from "./config.js";
import { versionOf } from "./format.js";

const HEADERS = {
  "1.0": { "content-type": "application/x-protobuf", "x-prometheus-remote-write-version": "0.1.0" },
  "2.0": {
    "content-type": "application/x-protobuf;proto=io.prometheus.write.v2.Request",
    "x-prometheus-remote-write-version": "2.0.0",
  },
};
const FORMAT_HINT = "check that the exporter's endpoint is the backend's path for remote write";
/** Prometheus sends this error text with status 500, although no retry could succeed. */
const NO_NATIVE_HISTOGRAMS = "native histograms are disabled";
/**
 * Matches the text of the 202 reply that Mimir sends to the standby of a high-availability pair, whose samples it
 * discards.
 */
const STANDBY_REPLICA = /replica/i;

export class RemoteWriteConnection implements Connection {
  codec: Codec<Options>;
  readonly metrics: Transport;
  /** The backend has reported how many samples it wrote, as only a backend that knows 2.0 does. */
  #reportsCounts = false;
  /**
   * Why the exporter fell back to remote write 1.0 or to classic histograms. The reason is logged when the backend next
   * accepts a request.
   */
  #warning = "";

  constructor(config: RemoteWriteConfig) {
    this.codec = codecOf({
      version: config.version,
      targetInfo: config.target_info && (metricFilter(config)?.("target_info") ?? true),
    });
    this.metrics = new HttpTransport(new URL(config.endpoint), config, {
      headers: ({ format }) => ({ ...HEADERS[versionOf(format)!], "content-encoding": "snappy" }),
      outcomeOf: (reply, payload) => this.#outcomeOf(reply, payload),
    });
  }

  #outcomeOf(reply: BackendReply, { body, format, points }: StoredPayload): Outcome {
    const [version, text] = [versionOf(format)!, reply.body.toString()];
    if (text.includes(NO_NATIVE_HISTOGRAMS) && new StoredRequest(body, version).hasNativeHistograms) {
      const warning = "it does not take native histograms, so exponential histograms are sent as classic buckets";
      return this.#switchTo({ classicHistograms: true }, warning);
    }
    const failure = reply.status < 300 ? undefined : failureOf(reply, text);
    if (version === "1.0" || (reply.status === 202 && STANDBY_REPLICA.test(text))) return failure ?? this.#accepted(0);

    const written = writtenOf(reply);
    if (written === undefined) {
      // A backend that knows only 1.0 finds no field that it knows in the request, and may even report success.
      const knowsOnlyVersion1 =
        !failure ||
        reply.status === 415 ||
        (reply.status === 400 && failure.kind === "refused" && !this.#reportsCounts);
      if (!knowsOnlyVersion1) return failure;
      return this.#switchTo({ version: "1.0" }, "it does not take remote write 2.0, so it is sent 1.0");
    }
    this.#reportsCounts = true;
    // Under 2.0, a refusal concerns only the samples that the backend does not count as written.
    if (failure && (failure.kind !== "refused" || written === 0)) return failure;
    const rejected = Math.max(0, points - written);
    return this.#accepted(rejected, rejected > 0 || failure ? reply.quote(text) || "it gave no reason" : undefined);
  }

  #switchTo(change: Partial<Options>, warning: string): Outcome {
    const options = { ...this.codec.options, ...change };
    if (JSON.stringify(options) !== JSON.stringify(this.codec.options)) {
      this.codec = codecOf(options);
      this.#warning = warning;
    }
    return { kind: "switched" };
  }

  #accepted(rejected: number, warning = this.#warning): Outcome {
    if (warning === this.#warning) this.#warning = "";
    return { kind: "accepted", rejected, warning };
  }
}

/** A sample that is written twice does no harm, so the parts of any refused request may be sent again. */
function failureOf(reply: BackendReply, text: string): Outcome {
  const failure = outcomeOfFailure(reply, text, FORMAT_HINT);
  return failure.kind === "refused" ? { ...failure, cause: failure.cause ?? "series" } : failure;
}

/** How many samples and histograms were stored. `undefined` if the backend gives none of the counts of 2.0. */
function writtenOf({ headers }: BackendReply): number | undefined {
  const [samples, histograms, exemplars] = ["samples", "histograms", "exemplars"].map(
    (what) => headers[`x-prometheus-remote-write-${what}-written`],
  );
  return (samples ?? histograms ?? exemplars) === undefined
    ? undefined
    : (Number(samples) || 0) + (Number(histograms) || 0);
}
