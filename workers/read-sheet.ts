export { readSheet as default } from "../src/sources/solace/semp/sheet.js";
