import type { Protocol } from "../protocol.js";
import { schema, type OtlpConfig } from "./config.js";
import { packingOf } from "./format.js";
import { signalUrls } from "./urls.js";

export const otlp: Protocol<OtlpConfig> = {
  type: "otlp",
  schema,
  destination: (config) => ({
    url: signalUrls(config)[config.signals.includes("metrics") ? "metrics" : "logs"],
    distinguishingSettings: [config.protocol, config.compression, config.temporality],
  }),
  reads: (format) => packingOf(format) !== undefined,
  connect: async (config) => (await import("./connection.js")).connect(config),
};
