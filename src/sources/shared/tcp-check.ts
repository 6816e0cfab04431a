import { once } from "node:events";
import { connect } from "node:net";
import { management } from "../../catalog/management.js";
import type { Endpoint } from "../source.js";

/** Runs in every role, since a node that leads nothing takes clients too. A closed port is a result, not a failure. */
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
