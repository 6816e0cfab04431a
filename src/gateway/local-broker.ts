/** Detects the broker on this host, for a gateway that has no configuration file. */
import { builtInKinds } from "../config/kinds.js";
import type { Config } from "../config/schema.js";
import { toProblem, type Problem } from "../model/errors.js";
import { HttpClient } from "../runtime/http/client.js";
import type { BrokerConfig } from "../sources/broker-config.js";

const MAX_PROBED_BYTES = 1 << 18;
const recognizable = builtInKinds.brokers.flatMap(({ recognize, ...kind }) =>
  recognize ? { ...kind, ...recognize } : [],
);

/** The address that is probed. All types of broker that can be detected serve metrics on the same port. */
export const USUAL_URL = recognizable[0]!.url;

/** Fetches metrics from `url`, and identifies the type of broker by the metric names at the start of the reply. */
export async function findLocalBroker(url: string, { limits }: Config): Promise<BrokerConfig | { problem: Problem }> {
  const titles = recognizable.map(({ title }) => title);
  const [{ type, schema }] = recognizable as [(typeof recognizable)[number]];
  const client = new HttpClient(url, schema.parse({ type, url, timeout: "2s" }), {
    maxBodyBytes: limits.max_body_size,
  });
  let reason = `what answers there is neither ${titles.join(" nor ")}`;
  try {
    let seen = "";
    for await (const chunk of (await client.request({ path: "/metrics" })).body) {
      seen += Buffer.from(chunk).toString("latin1");
      const found = recognizable.find(({ sign }) => sign.test(seen));
      if (found) return found.schema.parse({ type: found.type, url });
      if (seen.length > MAX_PROBED_BYTES) break;
    }
  } catch (error) {
    reason = toProblem(error).message;
  } finally {
    await client.close();
  }
  const hints = recognizable.flatMap(({ hint }) => hint ?? []);
  return {
    problem: {
      code: "NO_BROKER",
      message: `No ${titles.join(" or ")} answers: ${reason}`,
      hint: ["see that the broker runs", ...hints, "For another address or kind of broker, use --config"].join(". "),
    },
  };
}
