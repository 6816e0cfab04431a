#!/usr/bin/env node
import { tuneHeap, tuneCompiler } from "./runtime/v8-tuning.js";

// Before any library loads, so that an early reload does not end the process. The file has yet to be read.
process.on("SIGHUP", () => {});
tuneHeap();
tuneCompiler();
await import("./cli/program.js");
