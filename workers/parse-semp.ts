export { parsePages as default } from "../src/sources/solace/semp/parsed-page.js";
