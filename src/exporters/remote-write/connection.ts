import type { Options } from "../../formats/remote-write/fields.js";
import { metricFilter } from "../config.js";
import { HttpTransport, judgeFailure, type Answer } from "../http-transport.js";
import type { Codec, Connection, Outcome, Parcel, Transport } from "../protocol.js";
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
const FELL_BACK = "it does not take remote write 2.0, so it is sent 1.0";

export class RemoteWriteConnection implements Connection {
  codec: Codec<Options>;
  readonly metrics: Transport;
  /** The backend has answered as only one that knows 2.0 does. */
  #counts = false;
  #remark = "";

  constructor(config: RemoteWriteConfig) {
    this.codec = codecOf({ version: config.version, describes: metricFilter(config)?.("target_info") ?? true });
    this.metrics = new HttpTransport(new URL(config.endpoint), config, {
      headers: ({ format }) => ({ ...HEADERS[versionOf(format)!], "content-encoding": "snappy" }),
      judge: (answer, parcel) => this.#judge(answer, parcel),
    });
  }

  #judge(answer: Answer, { format, points }: Parcel): Outcome {
    const words = answer.body.toString();
    const failure = answer.status < 300 ? undefined : failureOf(answer, words);
    if (versionOf(format) === "1.0") return failure ?? { kind: "accepted", rejected: 0, remark: this.#takeRemark() };

    const written = writtenOf(answer);
    if (written === undefined) {
      // A backend that knows only 1.0 finds no field of its own in the request, and reports success.
      const unknown =
        !failure || answer.status === 415 || (answer.status === 400 && failure.kind === "refused" && !this.#counts);
      return unknown ? this.#fallBack() : failure;
    }
    this.#counts = true;
    // Under 2.0 a refusal concerns only the samples that it does not count.
    if (failure && (failure.kind !== "refused" || written === 0)) return failure;
    const rejected = Math.max(0, points - written);
    return {
      kind: "accepted",
      rejected,
      remark: rejected > 0 || failure ? answer.quote(words) || "it gave no reason" : "",
    };
  }

  #fallBack(): Outcome {
    if (this.codec.options.version === "2.0") {
      this.codec = codecOf({ ...this.codec.options, version: "1.0" });
      this.#remark = FELL_BACK;
    }
    return { kind: "switched" };
  }

  #takeRemark(): string {
    const remark = this.#remark;
    this.#remark = "";
    return remark;
  }
}

function failureOf(answer: Answer, words: string): Outcome {
  const failure = judgeFailure(answer, words, FORMAT_HINT);
  // Prometheus answers that with 500, and would never answer otherwise.
  if (failure.kind !== "retry" || !words.includes("native histograms are disabled")) return failure;
  const hint = "turn on the backend's native histograms, or have the sender use explicit buckets";
  return { kind: "refused", problem: { ...failure.problem, hint } };
}

/** How many samples and histograms were stored. `undefined` if the backend gives none of the counts of 2.0. */
function writtenOf({ headers }: Answer): number | undefined {
  const [samples, histograms, exemplars] = ["samples", "histograms", "exemplars"].map(
    (what) => headers[`x-prometheus-remote-write-${what}-written`],
  );
  return (samples ?? histograms ?? exemplars) === undefined
    ? undefined
    : (Number(samples) || 0) + (Number(histograms) || 0);
}
