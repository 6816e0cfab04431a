/**
 * Runs the simulator in a process of its own, and prints its url. The arguments are the number of queues, and the share
 * of them that are active. The others are empty and have no traffic, but have counted messages in the past.
 */
import { answerV2, toJson } from "./v2.js";
import { answer } from "./answer.js";
import { queue, startSolace } from "./simulator.js";

const [count, activeShare] = process.argv.slice(2).map(Number) as [number, number];
const queues = Array.from({ length: count }, (_, index) =>
  queue(`orders/region-${index % 40}/worker-${index}`, {
    spooled: index * 1009,
    ...(index % Math.round(1 / activeShare) === 0 && {
      depth: index,
      unacked: Math.min(index, index % 7),
      bytes: index * 731,
      rates: { ingress: index % 97, egress: index % 89, ingressBytes: index * 13, egressBytes: index * 11 },
    }),
  }),
);
const { url, state } = await startSolace({ after: () => {} }, { role: "active", queues, record: false });
// Each reply is rendered once and cached, so that the simulator takes as little CPU as possible from the gateway being
// measured.
const replies = new Map<string, Buffer>();
let bytes = 0;
state.intercept = (request) => {
  if (!replies.has(request.body)) {
    const isV2 = request.command === "v2";
    replies.set(request.body, Buffer.from(isV2 ? toJson(answerV2(state, request.body).json) : answer(state, request)));
  }
  const reply = replies.get(request.body)!;
  bytes += reply.length;
  return reply;
};
// The benchmark asks with this signal how much has been sent.
process.on("SIGUSR2", () => console.log(`bytes ${bytes}`));
console.log(url);
