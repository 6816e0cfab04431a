import { otlp } from "./otlp/protocol.js";
import type { Protocol } from "./protocol.js";

export const protocols: readonly Protocol[] = [otlp];
