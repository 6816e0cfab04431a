import { setTimeout as sleep } from "node:timers/promises";
import { namesOf } from "../alerting/notify/config.js";
import type { Attempt, NotifierConfig } from "../alerting/notify/integration.js";
import type { Notification } from "../alerting/notify/notification.js";
import { integrationOf } from "../alerting/notify/table.js";
import { loadConfig } from "../config/load.js";
import { GatewayError } from "../model/errors.js";
import { systemClock } from "../runtime/clock.js";
import { hostName } from "../runtime/host-name.js";
import { createLogger } from "../runtime/log.js";
import type { CommandOptions } from "./setup.js";

/** Sends a test message to every notifier and prints the answers. Returns 1 if any notifier did not accept it. */
export async function notify({ config: file }: CommandOptions): Promise<number> {
  const { notify: notifiers, server } = loadConfig(file);
  if (notifiers.length === 0) {
    const hint = "list one under `notify`, in the file that --config names";
    throw new GatewayError("NO_NOTIFIER", { message: "no notifier is configured", hint });
  }
  const attempts = await Promise.all(notifiers.map((config) => sendTest(config, server.external_url)));
  namesOf(notifiers).forEach((name, index) => {
    const attempt = attempts[index]!;
    if (!attempt.problem) return console.log(`ok      ${name} ${attempt.answer}`);
    const { code, message, hint } = attempt.problem;
    console.log(`FAILED  ${name}: ${message} (${code})${hint ? `\n        ${hint}` : ""}`);
  });
  return attempts.some(({ problem }) => problem) ? 1 : 0;
}

/** Sends one notification that is marked as a test. At PagerDuty, the test alert is resolved again at once. */
export async function sendTest(config: NotifierConfig, externalUrl?: string): Promise<Attempt> {
  const integration = integrationOf(config);
  const sender = integration.createSender(config, { clock: systemClock, log: createLogger("warn") });
  const nowMs = Date.now();
  const alert = {
    key: "",
    labels: { alertname: "BrokerscopeTest", severity: "warning", instance: hostName() },
    sinceMs: nowMs,
    summary: "This is a test, sent by `brokerscope notify --test`",
    advice: "Nothing. No broker is in trouble.",
    culprits: [],
  };
  const test: Notification = {
    group: `BrokerscopeTest ${hostName()}`,
    kind: "test",
    timeMs: nowMs,
    firing: [alert],
    ended: [],
  };
  try {
    const attempt = await sender.send(test, { nowMs, externalUrl });
    if (attempt.problem || !integration.keepsPages) return attempt;
    await sleep(integration.paceMs);
    const ended = [{ ...alert, end: { reason: "resolved", timeMs: nowMs } as const }];
    return await sender.send({ ...test, kind: "ended", firing: [], ended }, { nowMs, externalUrl });
  } finally {
    await sender.close();
  }
}
