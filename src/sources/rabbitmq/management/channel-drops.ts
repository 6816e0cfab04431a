/** What the management API tells of the drops that are not MQTT's. */
import { eachItem, numberAt, textAt, type Call } from "../../amqp/management/api.js";
import type { ChannelDrops } from "../mqtt-drops.js";

/** A channel's name is `CLIENT -> ADDRESS:PORT (NUMBER)`. */
const CALLED_PORT = /:(\d+) \(\d+\)$/;

/** @param listeners As `/api/overview` gives them. */
export function mqttPorts(listeners: unknown): number[] {
  const all: unknown[] = Array.isArray(listeners) ? listeners : [];
  return all.flatMap((one) => (textAt(one, "protocol")?.includes("mqtt") ? (numberAt(one, "port") ?? []) : []));
}

export async function listChannelDrops(call: Call, exceptPorts: readonly number[]): Promise<ChannelDrops> {
  const counts = new Map<string, number>();
  await eachItem(call, "/api/channels?columns=name,message_stats.drop_unroutable", (channel) => {
    const [name = "", count] = [textAt(channel, "name"), numberAt(channel, "message_stats", "drop_unroutable")];
    if (count && !exceptPorts.includes(Number(CALLED_PORT.exec(name)?.[1]))) counts.set(name, count);
  });
  return counts;
}
