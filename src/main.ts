#!/usr/bin/env node
import { keepHeapSmall, optimizeHotCodeOnly } from "./runtime/v8-tuning.js";

// Before any library loads, so that an early reload does not end the process. The file has yet to be read.
process.on("SIGHUP", () => {});
keepHeapSmall();
optimizeHotCodeOnly();
await import("./cli/program.js");
