import { once } from "node:events";
import { watchFile } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { environmentWarnings } from "../config/environment.js";
import { loadConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { Gateway } from "../gateway/gateway.js";
import { isLoopback } from "../model/address.js";
import { toProblem } from "../model/errors.js";
import { useStableHostName } from "../runtime/host-name.js";
import { createLogger, type Logger } from "../runtime/log.js";
import { SerialQueue } from "../runtime/serial-queue.js";
import { version } from "../runtime/version.js";
import { sameConfig } from "../schema/compare.js";
import { startServer } from "../server/server.js";
import { defaultConfigFile } from "./installed-service.js";
import { withLocalBroker, type CommandOptions } from "./setup.js";
import { recordLoadResult } from "./systemd.js";

const WATCH_INTERVAL_MS = 2000;

/** Runs the gateway until SIGTERM or SIGINT. SIGHUP reloads the configuration. */
export async function run({ config: named, watch }: CommandOptions & { watch?: boolean }): Promise<number> {
  const stopping = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"] as const) {
    // The new handler is added before the one from main.ts is removed, because Node.js drops a pending signal if it has
    // no handler even for a moment.
    const early = process.listeners(signal);
    process.once(signal, () => stopping.abort());
    for (const handler of early) process.off(signal, handler);
  }
  const stopped = once(stopping.signal, "abort");
  let isReloadPending = false;
  let requestReload = (): void => void (isReloadPending = true);
  process.on("SIGHUP", () => requestReload());

  // `brokerscope init` may write the default file while the gateway runs, so every reload looks for it again.
  const findFile = (): string | undefined => named ?? defaultConfigFile();
  let file = findFile();
  // Polling follows symbolic links, which Kubernetes swaps to update a ConfigMap.
  if (watch && file) watchFile(file, { interval: WATCH_INTERVAL_MS, persistent: false }, () => requestReload());

  const loaded = loadConfig(file);
  useStableHostName(loaded, true);
  const log = createLogger(loaded.log_level);
  for (const { code, message, hint } of environmentWarnings()) log.warn({ code, hint }, message);
  const config = file === undefined ? await withLocalBroker(loaded, log) : loaded;
  const gateway = await Gateway.create(config, { log });
  try {
    const server = await startServer(gateway, config.server, log);
    logReachability(config, log);
    logSources(gateway, log, `brokerscope ${version} started`);
    recordLoadResult();
    void gateway.start();
    void waitForLocalBroker(gateway, log, () => file === undefined, stopping.signal);
    const reloads = new SerialQueue();
    requestReload = () => void reloads.run(() => reload(gateway, (file ??= findFile()), log));
    if (isReloadPending) requestReload();
    await stopped;
    requestReload = () => {};
    log.info("stopping");
    await server.close();
  } finally {
    await gateway.stop();
  }
  return 0;
}

function logReachability({ server: { listen, token } }: Config, log: Logger): void {
  if (!isLoopback(listen.host) && !token) {
    log.warn(
      { code: "SERVER_OPEN", hint: "set server.token or BROKERSCOPE_TOKEN" },
      "anyone who can reach this port can read queue names, clients and log lines",
    );
  }
  // The project's container image sets the environment variable `container` to `oci`.
  if (isLoopback(listen.host) && process.env.container === "oci") {
    log.info(
      { hint: "set BROKERSCOPE_LISTEN=:9464 and BROKERSCOPE_TOKEN" },
      "the server listens on loopback, so a port that is published with -p does not reach it",
    );
  }
}

function logSources(gateway: Gateway, log: Logger, message: string): void {
  const { resources, exporters } = gateway.selfStatus();
  log.info(
    {
      sources: resources.map(({ key }) => key),
      exporters: exporters.map(({ endpoint }) => endpoint),
      shard: gateway.config.shard,
    },
    message,
  );
  if (exporters.length === 0)
    log.info("nothing is exported: set OTEL_EXPORTER_OTLP_ENDPOINT or configure an exporter, or scrape /metrics");
}

/**
 * While the gateway has neither a configuration file nor a broker, looks for a broker on this host once per collection
 * interval.
 */
async function waitForLocalBroker(
  gateway: Gateway,
  log: Logger,
  hasNoFile: () => boolean,
  signal: AbortSignal,
): Promise<void> {
  try {
    while (hasNoFile() && gateway.config.brokers.length === 0) {
      await sleep(gateway.config.interval, undefined, { signal });
      const config = await withLocalBroker(gateway.config);
      if (config.brokers.length === 0 || signal.aborted || !hasNoFile()) continue;
      await gateway.reconfigure(config);
      logSources(gateway, log, `found ${config.brokers[0]!.type}`);
    }
  } catch (error) {
    if (!signal.aborted) log.error(toProblem(error), "the broker that was found cannot be watched");
  }
}

async function reload(gateway: Gateway, file: string | undefined, log: Logger): Promise<void> {
  try {
    if (file !== undefined) await applyConfig(gateway, loadConfig(file), log);
    gateway.reloadError = undefined;
  } catch (error) {
    const { code, message, hint } = toProblem(error);
    const refusal = `the reload was refused, and the running configuration stays in place: ${message}`;
    const advice = hint ?? "correct the file and reload again. A new or changed variable needs a restart";
    gateway.reloadError = { code, message: refusal, hint: advice };
    log.error({ code, hint: advice }, refusal);
  }
  recordLoadResult(gateway.reloadError);
}

async function applyConfig(gateway: Gateway, config: Config, log: Logger): Promise<void> {
  const needRestart: string[] = (["server", "state_dir", "workers"] as const).filter(
    (key) => !sameConfig(config[key], gateway.config[key]),
  );
  if (config.limits.max_line_size > gateway.scanners.blocks.size) needRestart.push("limits.max_line_size");
  const { server, state_dir, workers }: Config = gateway.config;
  await gateway.reconfigure({ ...config, server, state_dir, workers });
  log.level = config.log_level;
  if (needRestart.length > 0)
    log.warn({ code: "RESTART_NEEDED" }, `a change to ${needRestart.join(", ")} takes effect at the next start`);
  logSources(gateway, log, "configuration reloaded");
}
