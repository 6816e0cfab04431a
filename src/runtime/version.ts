import { createRequire } from "node:module";

export const { version } = createRequire(import.meta.url)("brokerscope/package.json") as { version: string };
