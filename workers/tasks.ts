/** What the pool's workers run. Both tasks only read the store, so a worker may die at any moment. */
export { encodeAll } from "../src/formats/otlp/encode.js";
export { scan, scan as default } from "../src/formats/prometheus/scan.js";
