import type { DiscoveryKind } from "../discovery/kind.js";
import { discoveryKinds } from "../discovery/table.js";
import type { Protocol } from "../exporters/protocol.js";
import { protocols } from "../exporters/table.js";
import type { ReceiverKind } from "../receivers/receiver.js";
import { receiverKinds } from "../receivers/table.js";
import type { BrokerKind } from "../sources/broker-kind.js";
import { brokerKinds } from "../sources/table.js";

/** The available kinds of broker, exporter, discovery and receiver. The schema and the gateway are built from them. */
export interface Kinds {
  readonly brokers: readonly BrokerKind[];
  readonly protocols: readonly Protocol[];
  readonly discoveries: readonly DiscoveryKind[];
  readonly receivers: readonly ReceiverKind[];
}

export const builtInKinds: Kinds = {
  brokers: brokerKinds,
  protocols,
  discoveries: discoveryKinds,
  receivers: receiverKinds,
};
