/** Just enough of RabbitMQ's stream protocol for a consumer that reads one chunk and never asks for another. */
import { once } from "node:events";
import { connect } from "node:net";
import { defer } from "../../../tools/rig/basics.js";

const COMMAND = {
  subscribe: 0x07,
  peerProperties: 0x11,
  saslHandshake: 0x12,
  saslAuthenticate: 0x13,
  tune: 0x14,
  open: 0x15,
};
const FROM_FIRST = 1;

function integer(value, bytes) {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

const sized = (text, bytes = 2) => Buffer.concat([integer(Buffer.byteLength(text), bytes), Buffer.from(text)]);

export async function stallOnStream(t, port, stream, name) {
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  defer(t, () => void socket.destroy());
  let received = Buffer.alloc(0);
  socket.on("data", (bytes) => (received = Buffer.concat([received, bytes])));
  const frame = async () => {
    while (received.length < 4 || received.length < 4 + received.readUInt32BE()) await once(socket, "data");
    received = received.subarray(4 + received.readUInt32BE());
  };
  const send = (command, ...fields) =>
    socket.write(sized(Buffer.concat([integer(command, 2), integer(1, 2), ...fields]), 4));
  const ask = (command, ...fields) => (send(command, integer(command, 4), ...fields), frame());

  await ask(COMMAND.peerProperties, integer(1, 4), sized("connection_name"), sized(name));
  await ask(COMMAND.saslHandshake);
  await ask(COMMAND.saslAuthenticate, sized("PLAIN"), sized("\0guest\0guest", 4));
  await frame();
  send(COMMAND.tune, integer(1 << 20, 4), integer(0, 4));
  await ask(COMMAND.open, sized("/"));
  await ask(COMMAND.subscribe, integer(0, 1), sized(stream), integer(FROM_FIRST, 2), integer(1, 2), integer(0, 4));
}
