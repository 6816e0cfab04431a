import { otlp } from "./otlp/protocol.js";
import type { Protocol } from "./protocol.js";
import { remoteWrite } from "./remote-write/protocol.js";

export const protocols: readonly Protocol[] = [otlp, remoteWrite];
