import { LavinmqDialect } from "../../../../src/sources/lavinmq/log-dialect.js";
import { logs } from "../../../../src/sources/logs/config.js";
import { ContainerLines } from "../../../../src/sources/logs/container-lines.js";
import { Lines } from "../../../../src/sources/logs/lines.js";
import { Matcher } from "../../../../src/sources/logs/matcher.js";
import { RabbitmqDialect } from "../../../../src/sources/rabbitmq/log-dialect.js";
import { SolaceDialect } from "../../../../src/sources/solace/log-dialect.js";
import { fakeClock } from "../../../../tools/rig/basics.js";

export const DIALECTS = { lavinmq: LavinmqDialect, rabbitmq: RabbitmqDialect, solace: SolaceDialect };

/** A file's readers with no gateway around them. A test calls `matcher.tick` for each second that passes. */
export function reader(type, maxLineBytes = 65_536) {
  const clock = fakeClock();
  const context = {
    clock,
    settings: { limits: { max_line_size: maxLineBytes } },
    loggedStates: new Map(),
  };
  const config = { queues: { include: ["*"], exclude: [] }, logs: logs.parse({ file: "log" }) };
  const matcher = new Matcher(new DIALECTS[type](clock), config, context, undefined);
  const unwrapped = new ContainerLines(maxLineBytes, (text) => matcher.take(text));
  const lines = new Lines(maxLineBytes, (text, wasCut) => unwrapped.take(text, wasCut));
  return { matcher, unwrapped, lines, push: (text) => lines.push(Buffer.from(text)) };
}

/** The counts and the active states that a text gives. */
export function meaningOf(type, text) {
  const { matcher, push } = reader(type);
  push(text);
  matcher.finish();
  const { events, states } = matcher.state();
  return { events, states: states.filter(({ active }) => active).map(({ labels }) => Object.values(labels).join(" ")) };
}
