import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { parse as parseYaml } from "yaml";
import * as z from "zod";
import { errorCode, toProblem } from "../model/errors.js";
import { globMatcher } from "../model/patterns.js";
import { quoted } from "../model/remote-text.js";
import { BadValue } from "../schema/faults.js";
import { readText } from "../schema/files.js";
import { text } from "../schema/values.js";
import { targetsOfGroups, unreadableList } from "./groups.js";
import type { DiscoveryKind } from "./kind.js";

const WILDCARD = /[*?]/;
/**
 * Scalars stay text, so that the label `007` keeps its zeros. Aliases need no limit: each is a reference to the same
 * value, and the list is read only two levels deep.
 */
const YAML_OPTIONS: Parameters<typeof parseYaml>[2] = {
  schema: "failsafe",
  customTags: ["null"],
  merge: true,
  maxAliasCount: -1,
  logLevel: "error",
};

const schema = z.strictObject({
  files: z
    .array(
      text.refine(
        (path) => !WILDCARD.test(dirname(path)),
        "a wildcard is allowed only in the file's name, not in its folder",
      ),
    )
    .min(1)
    .describe("JSON or YAML files as for Prometheus's `file_sd`. `*` and `?` are wildcards in the file's name."),
});

export const fileKind: DiscoveryKind<z.output<typeof schema>> = {
  type: "file",
  schema,
  open: ({ files }) => ({
    sources: async () => [...new Set((await Promise.all(files.map(filesOf))).flat())],
    find: (path) => targetsOfGroups(read(path), path, { __meta_filepath: path }),
  }),
};

/** As in a shell, a wildcard leaves out hidden files, which editors and Kubernetes use for temporary copies. */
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
    // The YAML library does not take a lone carriage return as a line break, although Prometheus does.
    const content = readText(path).replace(/\r\n?/g, "\n");
    return /\.json$/i.test(path) ? JSON.parse(content) : parseYaml(content, YAML_OPTIONS);
  } catch (error) {
    const { message } = toProblem(error);
    throw unreadableList(error instanceof BadValue ? message : `${path} cannot be parsed: ${quoted(message, 120)}`);
  }
}
