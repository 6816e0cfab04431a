import { once } from "node:events";
import { connect } from "node:net";
import { management } from "../../catalog/management.js";
import type { Endpoint } from "../source.js";

/**
 * Checks that a client port accepts connections. It runs in every role, because followers accept clients too. A closed
 * port is reported as 0, and is not a failed collection.
 */
export function tcpCheck(address: { host: string; port: number }, timeoutMs: number): Endpoint {
  return {
    name: "tcp",
    async collect(out, signal) {
      const socket = connect({ ...address, timeout: timeoutMs });
      socket.once("timeout", () => socket.destroy(new Error("no answer")));
      const open = await once(socket, "connect", { signal }).then(
        () => 1,
        () => 0,
      );
      socket.destroy();
      signal.throwIfAborted();
      out.add(management.portOpen, open);
    },
  };
}
