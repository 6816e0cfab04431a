import type { Protocol } from "../protocol.js";
import { schema, type RemoteWriteConfig } from "./config.js";
import { versionOf } from "./format.js";

export const remoteWrite: Protocol<RemoteWriteConfig> = {
  type: "prometheus_remote_write",
  schema,
  destination: ({ endpoint, version }) => ({ url: new URL(endpoint), distinguishingSettings: [version] }),
  reads: (format) => versionOf(format) !== undefined,
  connect: async (config) => new (await import("./connection.js")).RemoteWriteConnection(config),
};
