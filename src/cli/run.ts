import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { toProblem } from "../model/errors.js";
import { createLogger, type Logger } from "../runtime/log.js";
import { version } from "../runtime/version.js";
import { sameConfig } from "../schema/compare.js";
import { environmentWarnings } from "../config/environment.js";
import { loadConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { Gateway } from "../gateway/gateway.js";
import { startServer } from "../server/server.js";
import { withLocalBroker, type CommandOptions } from "./setup.js";

/** The gateway, until SIGTERM or SIGINT. */
export async function run({ config: file }: CommandOptions): Promise<number> {
  const stopping = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stopping.abort());
  const stopped = once(stopping.signal, "abort");
  let isReloadOwed = false;
  let reloadNow = (): void => void (isReloadOwed = true);
  process.on("SIGHUP", () => reloadNow());

  const loaded = loadConfig(file);
  const log = createLogger(loaded.log_level);
  for (const { code, message, hint } of environmentWarnings()) log.warn({ code, hint }, message);
  const config = file === undefined ? await withLocalBroker(loaded, log) : loaded;
  const gateway = await Gateway.create(config, { log });
  try {
    const server = await startServer(gateway, config.server, log);
    announce(gateway, log, `brokerscope ${version} started`);
    void gateway.start();
    if (file === undefined) void watchForBroker(gateway, log, stopping.signal);
    else reloadNow = () => void reload(gateway, file, log);
    if (isReloadOwed) reloadNow();
    await stopped;
    reloadNow = () => {};
    log.info("stopping");
    await server.close();
  } finally {
    await gateway.stop();
  }
  return 0;
}

function announce(gateway: Gateway, log: Logger, message: string): void {
  const { resources, exporters } = gateway.status();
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

async function watchForBroker(gateway: Gateway, log: Logger, signal: AbortSignal): Promise<void> {
  try {
    while (gateway.config.brokers.length === 0) {
      await sleep(gateway.config.interval, undefined, { signal });
      const config = await withLocalBroker(gateway.config);
      if (config.brokers.length === 0 || signal.aborted) continue;
      await gateway.reconfigure(config);
      announce(gateway, log, `found ${config.brokers[0]!.type}`);
    }
  } catch (error) {
    if (!signal.aborted) log.error(toProblem(error), "the broker that was found cannot be watched");
  }
}

async function reload(gateway: Gateway, file: string, log: Logger): Promise<void> {
  try {
    const config = loadConfig(file);
    const fixed: string[] = (["server", "state_dir", "workers"] as const).filter(
      (key) => !sameConfig(config[key], gateway.config[key]),
    );
    if (config.limits.max_line_size > gateway.scanners.blocks.size) fixed.push("limits.max_line_size");
    const { server, state_dir, workers }: Config = gateway.config;
    await gateway.reconfigure({ ...config, server, state_dir, workers });
    log.level = config.log_level;
    if (fixed.length > 0)
      log.warn({ code: "RESTART_NEEDED" }, `a change to ${fixed.join(", ")} takes effect at the next start`);
    announce(gateway, log, "configuration reloaded");
  } catch (error) {
    const { code, message, hint } = toProblem(error);
    log.error({ code, hint }, `the running configuration stays in place: ${message}`);
  }
}
