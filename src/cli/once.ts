import { pipeline } from "node:stream/promises";
import { printable } from "../model/remote-text.js";
import { useStableHostName } from "../runtime/host-name.js";
import { createLogger } from "../runtime/log.js";
import { loadConfig } from "../config/load.js";
import { renderMetrics } from "../server/exposition/render.js";
import { Gateway } from "../gateway/gateway.js";
import { withLocalBroker, type CommandOptions } from "./setup.js";

/** Collects once and prints what `/metrics` would show. Returns 1 if a source failed. */
export async function once({ config: file, explain: name }: CommandOptions & { explain?: string }): Promise<number> {
  const loaded = loadConfig(file);
  useStableHostName(loaded, false);
  const log = createLogger(loaded.log_level);
  const config = file === undefined ? await withLocalBroker(loaded, log) : loaded;
  if (config.log_level === "info") log.level = "warn";
  const gateway = await Gateway.create(config, { log, passive: true });
  try {
    await gateway.collect();
    if (name === undefined) {
      const metrics = renderMetrics(gateway.targets.map(({ runner }) => runner.resource));
      await pipeline(process.stdout.isTTY ? forTerminal(metrics) : metrics, process.stdout, { end: false });
    } else {
      const { explain } = await import("./explain.js");
      console.log(explain(gateway.targets, name).map(printable).join("\n").trimEnd());
    }
    return gateway.status().resources.some(({ endpoints }) => endpoints.some(({ ok }) => ok === false)) ? 1 : 0;
  } finally {
    await gateway.stop();
  }
}

async function* forTerminal(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true }).split("\n").map(printable).join("\n");
}
