import { counter } from "./broker.js";

/** The gateway's own metrics about its receivers. */
export const receivers = {
  receiverPoints: counter(
    "brokerscope.receiver.points",
    "{point}",
    "Points that a receiver has read, by `result`: `accepted`, `invalid`, `filtered` by a relabel rule, or `collided` with another series after the rules.",
    { labels: ["receiver", "result"], since: "process" },
  ),
  receiverRefusals: counter(
    "brokerscope.receiver.refusals",
    "{request}",
    "Requests that a receiver refused whole, by the error's `code`.",
    { labels: ["receiver", "code"], since: "process" },
  ),
} as const;
