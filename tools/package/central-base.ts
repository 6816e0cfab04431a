/**
 * Generates the kustomize base `central` from the Helm chart, so that the manifests are written once. Run this file
 * after a change to the chart, with `helm` on PATH. A test fails while the base is out of date.
 */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { ROOT } from "../rig/basics.js";
import { program } from "../rig/programs.js";
import { run } from "./run.js";

const HEADER = "# Generated from deploy/helm/brokerscope by tools/package/central-base.ts.\n";
/**
 * The Helm values for rendering the kustomize base. kustomize cannot generate a token, so an existing Secret is used.
 * The chart's restart on a configuration change is off, because kustomize does that through the hash in a ConfigMap's
 * name.
 */
const VALUES = "token.existingSecret=brokerscope,restartOnConfigChange=false";

/** The content of each generated file, by its path in the repository. */
export function centralBase(): Record<string, string> {
  const output = run(
    program("helm"),
    "template",
    "brokerscope",
    join(ROOT, "deploy/helm/brokerscope"),
    "--set",
    VALUES,
  );
  const documents = output.split(/^---\n# Source: brokerscope\/templates\//m);
  const rendered = (template: string): string =>
    documents
      .filter((text) => text.startsWith(template))
      .map((text) => `${text.slice(template.length).trim()}\n`)
      .join("---\n");
  const config = parseAllDocuments(rendered("config.yaml"))[0]!.getIn(["data", "brokerscope.yaml"]) as string;
  return {
    "deploy/kubernetes/central/brokerscope.yaml": HEADER + config,
    "deploy/kubernetes/central/role.yaml": HEADER + rendered("role.yaml"),
    "deploy/kubernetes/central/statefulset.yaml": HEADER + rendered("statefulset.yaml"),
  };
}

if (process.argv[1] === import.meta.filename) {
  for (const [path, text] of Object.entries(centralBase())) writeFileSync(join(ROOT, path), text);
}
