export { readMetrics as default } from "../src/formats/otlp/read/read.js";
