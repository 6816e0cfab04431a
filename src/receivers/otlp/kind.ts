import type { ReceiverKind } from "../receiver.js";
import { addressesOf, schema, type OtlpReceiverConfig } from "./config.js";

export const otlp: ReceiverKind<OtlpReceiverConfig> = {
  type: "otlp",
  schema,
  addresses: addressesOf,
  create: async (context) => new (await import("./receiver.js")).OtlpReceiver(context),
};
