#!/usr/bin/env node
import { tuneV8 } from "./runtime/v8-tuning.js";

// By default, a SIGHUP that asks for a reload would end the process while the libraries load. The signal can be ignored
// until then, since the configuration file has not been read yet.
process.on("SIGHUP", () => {});
// As process 1 of a container, Node.js ignores a signal that has no handler. `run` replaces these handlers.
process.on("SIGTERM", () => process.exit(128 + 15));
process.on("SIGINT", () => process.exit(128 + 2));
tuneV8();
await import("./cli/execute.js");
