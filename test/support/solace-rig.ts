import { broker } from "../../src/catalog/broker.js";
import { reasonFor } from "../../src/catalog/reasons.js";
import { startGateway } from "./gateway.js";
import { startSolace } from "../../tools/simulators/solace/simulator.js";

/**
 * A simulator in the given state, and a real gateway that reads it with `settings` added to the broker's. `options` are
 * those of `startGateway`.
 */
export async function startRig(t, state = {}, settings = {}, options = {}) {
  const solace = await startSolace(t, state);
  const gateway = await startGateway(t, { brokers: [{ ...solace.config, ...settings }] }, options);
  const endpoints = () => gateway.gateway.status().resources[0].endpoints.filter(({ derived }) => !derived);
  return {
    ...gateway,
    solace,
    state: solace.state,
    /** `endpoint: CODE` for each error and warning. */
    problems: () =>
      endpoints().flatMap(({ name, error, warnings }) =>
        (error ? [error] : warnings).map(({ code }) => `${name}: ${code}`),
      ),
    /** The summaries of a check's pending and firing subjects. */
    alerts: (name) =>
      gateway.gateway
        .status()
        .resources[0].checks.filter((check) => check.alert === name && /pending|firing/.test(check.state))
        .map(({ summary }) => summary),
    /** The broker's words on a link that is down. */
    reason: (link) => reasonFor(gateway.gateway.targets[0].runner.resource, broker.linkUp, { link }),
    culprits: (inquiries, signal = new AbortController().signal) =>
      gateway.gateway.targets[0].runner.sources[0].culprits(inquiries, signal),
    asked: (command) => solace.requests.filter((request) => request.command === command),
  };
}
