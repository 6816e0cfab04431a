import type { BrokerKind } from "../broker-kind.js";
import { sidecarSources } from "../sidecar.js";
import { solace, type SolaceConfig } from "./semp/config.js";

export const solaceKind: BrokerKind<SolaceConfig> = {
  type: "solace",
  title: "Solace",
  schema: solace,
  async sources(config, context) {
    const { solaceSource } = await import("./source.js");
    return [
      solaceSource(config, context),
      ...(await sidecarSources(config, context, {
        dataDirectories: ["/var/lib/solace", "/usr/sw/internalSpool"],
        logDialect: async () => new (await import("./log-dialect.js")).SolaceDialect(context.clock),
      })),
    ];
  },
};
