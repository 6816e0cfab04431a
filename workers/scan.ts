export { scan as default } from "../src/formats/prometheus/scan.js";
