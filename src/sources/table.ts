import type { BrokerKind } from "./broker-kind.js";
import { lavinmqKind } from "./lavinmq/kind.js";
import { rabbitmqKind } from "./rabbitmq/kind.js";
import { solaceKind } from "./solace/kind.js";

export const brokerKinds: readonly BrokerKind[] = [lavinmqKind, rabbitmqKind, solaceKind];
