import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../config/load.js";
import { GatewayError } from "../model/errors.js";
import { namesOf } from "../alerting/notify/config.js";
import { Courier, type Attempt } from "../alerting/notify/courier.js";
import type { Notice } from "../alerting/notify/notice.js";
import type { NotifierConfig } from "../alerting/notify/service.js";
import { systemClock } from "../runtime/clock.js";
import type { CommandOptions } from "./setup.js";

/** Sends a marked test to every notifier and prints the answers. Returns 1 if any did not take it. */
export async function notify({ config: file }: CommandOptions): Promise<number> {
  const notifiers = loadConfig(file).notify;
  if (notifiers.length === 0) {
    const hint = "list one under `notify`, in the file that --config names";
    throw new GatewayError("NO_NOTIFIER", { message: "no notifier is configured", hint });
  }
  const attempts = await Promise.all(notifiers.map(sendTest));
  namesOf(notifiers).forEach((name, index) => {
    const attempt = attempts[index]!;
    if (!attempt.problem) return console.log(`ok      ${name} ${attempt.answer}`);
    const { code, message, hint } = attempt.problem;
    console.log(`FAILED  ${name}: ${message} (${code})${hint ? `\n        ${hint}` : ""}`);
  });
  return attempts.some(({ problem }) => problem) ? 1 : 0;
}

export async function sendTest(config: NotifierConfig): Promise<Attempt> {
  const courier = new Courier(config, systemClock);
  const timeMs = Date.now();
  const subject = {
    key: "",
    labels: { alertname: "BrokerscopeTest", severity: "warning", instance: hostname() },
    sinceMs: timeMs,
    summary: "This is a test, sent by `brokerscope notify --test`",
    advice: "Nothing. No broker is in trouble.",
    culprits: [],
  };
  const test: Notice = { group: `BrokerscopeTest ${hostname()}`, kind: "test", timeMs, firing: [subject], ended: [] };
  try {
    const attempt = await courier.deliver(test);
    if (attempt.problem || !courier.service.keepsOpen) return attempt;
    await sleep(courier.service.paceMs);
    return await courier.deliver({ ...test, kind: "ended", firing: [], ended: [subject] });
  } finally {
    await courier.address.close();
  }
}
