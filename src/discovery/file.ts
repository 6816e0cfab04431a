import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { parse as parseYaml } from "yaml";
import * as z from "zod";
import { errorCode, toProblem } from "../model/errors.js";
import { globMatcher } from "../model/patterns.js";
import { quoted } from "../model/peer-text.js";
import { BadValue } from "../schema/faults.js";
import { readText } from "../schema/files.js";
import { text } from "../schema/values.js";
import { targetsOfGroups, unreadableList } from "./groups.js";
import type { DiscoveryKind } from "./kind.js";

const WILDCARD = /[*?]/;

const schema = z.strictObject({
  files: z
    .array(text.refine((path) => !WILDCARD.test(dirname(path)), "only the file's own name may hold a wildcard"))
    .min(1)
    .describe("JSON or YAML files as for Prometheus's `file_sd`. `*` and `?` are wildcards in the file's name."),
});

export const fileKind: DiscoveryKind<z.output<typeof schema>> = {
  type: "file",
  schema,
  open: ({ files }) => ({
    places: async () => [...new Set((await Promise.all(files.map(filesOf))).flat())],
    find: (path) => targetsOfGroups(read(path), path),
  }),
};

/** As in a shell, a wildcard leaves out hidden files, which is where editors and Kubernetes keep their drafts. */
async function filesOf(pattern: string): Promise<string[]> {
  if (!WILDCARD.test(pattern)) return [pattern];
  const folder = dirname(pattern);
  const names = await readdir(folder).catch((error: unknown) => {
    throw unreadableList(`the folder ${folder} cannot be read (${errorCode(error)})`);
  });
  const matches = globMatcher([basename(pattern)]);
  return names.flatMap((name) => (name[0] !== "." && matches(name) ? join(folder, name) : [])).sort();
}

function read(path: string): unknown {
  try {
    const content = readText(path);
    return path.endsWith(".json") ? JSON.parse(content) : parseYaml(content, { schema: "failsafe", logLevel: "error" });
  } catch (error) {
    const { message } = toProblem(error);
    throw unreadableList(error instanceof BadValue ? message : `${path} cannot be parsed: ${quoted(message, 120)}`);
  }
}
