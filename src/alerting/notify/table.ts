import { alertmanager } from "./alertmanager.js";
import { email } from "./email.js";
import type { Integration, NotifierConfig } from "./integration.js";
import { pagerduty } from "./pagerduty.js";
import { slack } from "./slack.js";
import { teams } from "./teams.js";
import { webhook } from "./webhook.js";

export const integrations: readonly Integration[] = [alertmanager, slack, teams, pagerduty, webhook, email];

export function integrationOf({ type }: NotifierConfig): Integration {
  return integrations.find((integration) => integration.type === type)!;
}
