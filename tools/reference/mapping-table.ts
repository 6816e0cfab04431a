import { checkMappings } from "../../src/catalog/checks.js";
import { ledgerMappings } from "../../src/catalog/ledger.js";
import { eventMappings } from "../../src/catalog/events.js";
import { gateway } from "../../src/catalog/gateway.js";
import { hostMappings } from "../../src/catalog/host.js";
import { lavinmqManagementMappings, lavinmqMappings } from "../../src/sources/lavinmq/mapping.js";
import { rabbitmqManagementMappings, rabbitmqMappings } from "../../src/sources/rabbitmq/mapping.js";
import { broker, type Mapping } from "../../src/catalog/broker.js";
import { solaceMappings } from "../../src/sources/solace/mapping.js";

const up: Mapping = { metric: broker.up, from: "the first request of each round" };

/** The whole mapping table: every metric that the gateway names, and where each source gets it. */
export const mappingTable = {
  LavinMQ: [up, ...lavinmqMappings, ...lavinmqManagementMappings],
  RabbitMQ: [up, ...rabbitmqMappings, ...rabbitmqManagementMappings],
  Solace: solaceMappings,
  Host: hostMappings,
  Logs: eventMappings,
  Ledger: ledgerMappings,
  Checks: checkMappings,
  Gateway: Object.values(gateway).map((metric) => ({ metric, from: "the gateway" })),
} satisfies Record<string, readonly Mapping[]>;
