/**
 * Converts a Prometheus job's `*_sd_configs` to entries under `discovery`. The caller adds each entry's `scrape` or
 * `broker` section.
 */
import { dirname } from "node:path";
import { HTTP_ADVICE, httpSettings, splitLogin } from "./http.js";
import { reference, type Settings } from "./output.js";
import type { Section } from "./section.js";

const OWN_NAMESPACE = reference("file:/var/run/secrets/kubernetes.io/serviceaccount/namespace");

const CONVERTERS: Record<string, (section: Section) => Settings[]> = {
  file_sd_configs: fileEntries,
  http_sd_configs: httpEntries,
  dns_sd_configs: dnsEntries,
  kubernetes_sd_configs: kubernetesEntries,
};

export function discoveryEntries(job: Section): Settings[] {
  for (const key of job.keys.filter((name) => name.endsWith("_sd_configs") && !(name in CONVERTERS) && job.has(name))) {
    job.omit(
      key,
      "the gateway cannot discover these targets: have a program write them to a file, or serve them as http_sd",
    );
  }
  return Object.entries(CONVERTERS).flatMap(([key, convert]) => job.sections(key).flatMap(convert));
}

function fileEntries(section: Section): Settings[] {
  const patterns = section.texts("files").map((pattern) => section.resolve(pattern));
  const files = patterns.filter((pattern) => !/[*?]/.test(dirname(pattern)) && !pattern.includes("["));
  if (files.length < patterns.length)
    section.omit("files", "the gateway takes only * and ?, and only in a file's own name");
  // Prometheus watches the files, so its refresh_interval of minutes is only a fallback. The gateway's default is shorter.
  section.ignore("refresh_interval");
  section.finish();
  return files.length > 0 ? [{ type: "file", files }] : [];
}

function httpEntries(section: Section): Settings[] {
  const { url, login } = splitLogin(section.requiredText("url"));
  const refresh = section.duration("refresh_interval", "interval") ?? "60s";
  const entry = { type: "http", url, refresh, ...httpSettings(section), ...login };
  section.finish(HTTP_ADVICE);
  return [entry];
}

function dnsEntries(section: Section): Settings[] {
  const record = section.text("type")?.toUpperCase() || "SRV";
  if (!["SRV", "A", "AAAA"].includes(record)) {
    section.omit(undefined, "the gateway looks up only SRV, A and AAAA records");
    return [];
  }
  const [names, port] = [section.texts("names"), section.text("port")];
  const refresh = section.duration("refresh_interval", "interval");
  section.finish();
  // Prometheus ignores the port for SRV records, where the gateway would use it.
  return names.map((name) => ({
    type: "dns",
    name,
    record,
    port: record === "SRV" ? undefined : Number(port) || port,
    refresh,
  }));
}

function kubernetesEntries(section: Section): Settings[] {
  if (section.requiredText("role") !== "pod") {
    section.omit(undefined, "the gateway discovers only the role pod: select the same pods by their labels");
    return [];
  }
  const namespaces = section.section("namespaces");
  const selectors = section.sections("selectors");
  const joined = (key: string): string | undefined =>
    selectors.flatMap((each) => each.text(key) || []).join() || undefined;
  const server = section.text("api_server") || undefined;
  const names = namespaces.texts("names");
  const ownNamespace = namespaces.flag("own_namespace") ? [OWN_NAMESPACE] : [];
  const entry = {
    type: "kubernetes",
    url: server && (server.includes("://") ? server : `https://${server}`),
    namespaces: [...names, ...ownNamespace],
    selector: joined("label"),
    field_selector: joined("field"),
    ...httpSettings(section),
  };
  namespaces.finish();
  section.finish({ ...HTTP_ADVICE, kubeconfig_file: "give the API server's url, bearer_token and tls in the entry" });
  return [entry];
}
