import { alertmanager } from "./alertmanager.js";
import { pagerduty } from "./pagerduty.js";
import type { Service } from "./service.js";
import { slack } from "./slack.js";
import { teams } from "./teams.js";
import { webhook } from "./webhook.js";

export const services: readonly Service[] = [alertmanager, slack, teams, pagerduty, webhook];
