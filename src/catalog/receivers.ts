import { counter } from "./broker.js";

/** The gateway's own metrics about its receivers. */
export const receivers = {
  receiverPoints: counter(
    "brokerscope.receiver.points",
    "{point}",
    "Points that a receiver has read, by `result`: `accepted`, `invalid`, `filtered` by a relabel rule, `collided` with another series after the rules, or `over_limit` because the receiver's `max_state_size` is reached.",
    { labels: ["receiver", "result"], since: "process" },
  ),
  receiverRefusals: counter(
    "brokerscope.receiver.refusals",
    "{request}",
    "Requests that a receiver refused whole, by the error's `code`.",
    { labels: ["receiver", "code"], since: "process" },
  ),
} as const;
