import { startGateway } from "./gateway.js";
import { startSolace } from "../../tools/simulators/solace/simulator.js";

/** A simulator in the given state, and a real gateway that reads it with `settings` added to the broker's. */
export async function startRig(t, state = {}, settings = {}) {
  const solace = await startSolace(t, state);
  const gateway = await startGateway(t, { brokers: [{ ...solace.config, ...settings }] });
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
    asked: (command) => solace.requests.filter((request) => request.command === command),
  };
}
