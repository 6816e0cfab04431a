import { otlp } from "./otlp/kind.js";
import type { ReceiverKind } from "./receiver.js";

export const receiverKinds: readonly ReceiverKind[] = [otlp];
