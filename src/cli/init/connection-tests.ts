/**
 * Tests the logins and addresses that the operator gave to `init`, before they are written. Each function throws the
 * first error that it meets.
 */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Gateway } from "../../gateway/gateway.js";
import { GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { isInformational } from "../../model/informational.js";
import { HttpClient } from "../../runtime/http/client.js";
import { createLogger } from "../../runtime/log.js";
import { sendTest } from "../notify.js";
import { initFailed, say } from "./answers.js";
import { toConfig, type Draft } from "./draft.js";

const TIMEOUT_MS = 15_000;
const MAX_STATUS_BYTES = 64 << 20;

function fail({ code, message, hint }: Problem): never {
  throw new GatewayError(code, { message, hint });
}

/** Collects once with a gateway that has an empty state directory, and passes that gateway to `inspect`. */
async function withGateway(draft: Draft, passive: boolean, inspect: (gateway: Gateway) => unknown): Promise<void> {
  const stateDirectory = mkdtempSync(join(tmpdir(), "brokerscope-init-"));
  let gateway: Gateway | undefined;
  try {
    const config = toConfig({ ...draft, host: false, state_dir: stateDirectory });
    gateway = await Gateway.create(config, { log: createLogger("silent"), passive });
    await gateway.collect(TIMEOUT_MS);
    await inspect(gateway);
  } finally {
    await gateway?.stop();
    rmSync(stateDirectory, { recursive: true });
  }
}

export function testBroker(broker: Draft): Promise<void> {
  return withGateway({ brokers: [broker] }, true, (gateway) => {
    const endpoints = gateway.status().resources.flatMap((resource) => resource.endpoints);
    for (const { error } of endpoints) if (error) fail(error);
    for (const warning of endpoints.flatMap(({ warnings }) => warnings))
      if (!isInformational(warning)) say(`Warning: ${warning.message}${warning.hint ? `\n  ${warning.hint}` : ""}`);
  });
}

/** Tests an exporter's settings by sending the gateway's own metrics to the backend once. */
export function testExporter(exporter: Draft): Promise<void> {
  return withGateway({ exporters: [exporter] }, false, async (gateway) => {
    for (const end = Date.now() + TIMEOUT_MS; Date.now() < end; await sleep(50)) {
      const { sent, rejected, error } = gateway.status().exporters[0]!;
      if (error) fail(error);
      if (rejected > 0) throw initFailed("the backend rejected the test metrics", "look for the reason in its log");
      if (sent > 0) return;
    }
    throw initFailed("the backend did not answer in time");
  });
}

export async function testNotifier(notifier: Draft): Promise<void> {
  const { problem } = await sendTest(toConfig({ notify: [notifier] }).notify[0]!);
  if (problem) fail(problem);
}

/**
 * Tests the connection to the gateway on another node. A refused connection is only a warning, because the first node
 * of a cluster is set up before the other gateways run.
 */
export async function testPeer(url: string, token: unknown): Promise<void> {
  const peer = toConfig({ peers: [{ url, bearer_token: token }] }).peers[0]!;
  const client = new HttpClient(peer.url, peer, { maxBodyBytes: MAX_STATUS_BYTES });
  try {
    const status = await (await client.request({ path: "/api/status" })).json();
    if (!Object.hasOwn(Object(status) as object, "startedAtMs"))
      throw initFailed(`what answers on ${url} is not Brokerscope`);
    say(`The gateway on ${url} answers.`);
  } catch (error) {
    if (toProblem(error).code !== "CONNECTION_REFUSED") throw error;
    say(`Warning: nothing listens on ${url} yet. Run \`brokerscope init\` on that node too.`);
  } finally {
    await client.close();
  }
}
