/** The two checks that do more than read, and so run only when configured. */
import { once } from "node:events";
import { connect } from "node:net";
import * as z from "zod";
import { management } from "../../../catalog/management.js";
import type { Endpoint, SourceContext } from "../../source.js";
import { readObject, type Ask } from "./api.js";
import { isServing } from "./own-node.js";

const verdict = z.object({ status: z.enum(["ok", "failed"]) });

/** LavinMQ answers 200 either way, and puts the result in the body. */
export function askAliveness(vhost: string, { resource }: SourceContext): Ask {
  return async (client, out, signal) => {
    if (!isServing(resource)) return;
    const reply = await client.request({ path: `/api/aliveness-test/${encodeURIComponent(vhost)}`, signal });
    const { status } = await readObject(reply, "/api/aliveness-test", verdict);
    out.add(management.aliveness, Number(status === "ok"), { vhost });
  };
}

/** Runs in every role, since a LavinMQ follower takes clients too. A closed port is a result, not a failure. */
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
