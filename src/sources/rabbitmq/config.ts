import * as z from "zod";
import { addressesOf, amqpKeys, MANAGEMENT, managementKeys } from "../amqp/config.js";

export const rabbitmq = z
  .strictObject({
    type: z.literal("rabbitmq"),
    ...amqpKeys,
    management: z.strictObject(managementKeys).optional().describe(MANAGEMENT),
  })
  .transform((written, context) => ({ ...written, ...addressesOf(written, context) }));

export type RabbitmqConfig = z.output<typeof rabbitmq>;
