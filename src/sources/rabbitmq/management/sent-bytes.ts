/** Whether anything is sent to MQTT consumers, whose deliveries RabbitMQ counts only for a whole node. */
import { numberAt, textAt, type Call } from "../../amqp/management/api.js";

/** Each costs a request, whenever its queue is looked at. */
const MAX_CONNECTIONS = 4;
const PINGRESP_BYTES = 2;
/** What a record adds under AES-GCM. With any other size, a heartbeat passes for traffic, which raises no alert. */
const TLS_BYTES = new Map([
  ["tlsv1.3", 22],
  ["tlsv1.2", 29],
]);

/** A figure that holds still while these connections are sent nothing but heartbeats. `undefined` if it is not known. */
export async function sentBeyondHeartbeats(call: Call, connections: ReadonlySet<string>): Promise<number | undefined> {
  if (connections.size > MAX_CONNECTIONS) return undefined;
  let sum = 0;
  for (const name of connections) {
    const bytes = await sentTo(call, name);
    if (bytes === undefined) return undefined;
    sum += bytes;
  }
  return sum;
}

async function sentTo({ client, signal }: Call, name: string): Promise<number | undefined> {
  const path = `/api/connections/${encodeURIComponent(name)}`;
  const reply = await client.request({ path, signal, allow: [400, 401, 403, 404] });
  if (reply.status !== 200) return void (await reply.text());
  const connection = await reply.json();
  const [bytes, packets] = [numberAt(connection, "send_oct"), numberAt(connection, "send_cnt")];
  // Every connection has been sent its greeting, so a zero is no count.
  if (!bytes || !packets) return undefined;
  return bytes - packets * (PINGRESP_BYTES + (TLS_BYTES.get(textAt(connection, "ssl_protocol") ?? "") ?? 0));
}
