/**
 * Runs the simulator in a process of its own, with as many busy queues as its argument says, and prints its url.
 * With `varied` after that, the queues list different numbers of consumers and differ in their optional fields.
 */
import { answer } from "./answer.js";
import { queue, startSolace } from "./simulator.js";

const varied = process.argv[3] === "varied";
const queues = Array.from({ length: Number(process.argv[2]) }, (_, index) =>
  queue(`orders/region-${index % 40}/worker-${index}`, {
    depth: index,
    unacked: index % 7,
    bytes: index * 731,
    spooled: index * 1009,
    flows: Array.from({ length: varied ? (index * 7919) % 5 : 0 }, (_, flow) => ({
      client: `worker-${flow}`,
      unacked: 0,
    })),
    info: varied && index % 3 === 0 ? { "oldest-msg-id": undefined, "newest-msg-id": undefined } : {},
    rates: { ingress: index % 97, egress: index % 89, ingressBytes: index * 13, egressBytes: index * 11 },
  }),
);
const { url, state } = await startSolace({ after: () => {} }, { role: "active", queues, record: false });
// Each reply is rendered once and cached, so that the simulator takes as little CPU as possible from the gateway being
// measured.
const replies = new Map<string, Buffer>();
state.intercept = (request) => {
  if (request.command === "v2") return undefined;
  if (!replies.has(request.body)) replies.set(request.body, Buffer.from(answer(state, request)));
  return replies.get(request.body);
};
console.log(url);
