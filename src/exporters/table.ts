import { exporter } from "./config.js";
import type { Protocol } from "./protocol.js";

export const protocols: readonly Protocol[] = [{ type: "otlp", schema: exporter }];
