import { join } from "node:path";
import * as z from "zod";
import { GatewayError } from "../model/errors.js";
import { quoted } from "../model/remote-text.js";
import type { HttpClient } from "../runtime/http/client.js";
import { readText } from "../schema/files.js";
import { remoteKeys, type RemoteConfig } from "../schema/remote.js";
import { Secret } from "../schema/secret.js";
import { text, url } from "../schema/values.js";
import { hostAndPort } from "./address.js";
import { parsed } from "./groups.js";
import type { DiscoveredTarget, DiscoveryKind, SharedKeys } from "./kind.js";
import { pod, targetsOfPod } from "./pods.js";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
/** The page size. A pod's description takes about 10 KB, so this limits the memory that one reply needs. */
const PODS_PER_REQUEST = 250;
const MAX_REQUESTS = 400;
const ALL_NAMESPACES = "";

const schema = z.strictObject({
  namespaces: z
    .array(text.regex(/^[a-z\d][a-z\d-]{0,62}$/, "expected a namespace's name: lower-case letters, digits and -"))
    .default([])
    .describe("Where to list pods. Default: everywhere, which needs a ClusterRole."),
  selector: text.optional().describe("A label selector, as for `kubectl get pods -l`. Default: every pod."),
  field_selector: text.optional().describe("A field selector, such as `spec.nodeName=${NODE_NAME}`."),
  port: text
    .regex(/^[a-z\d-]{1,15}$/, "expected a number, or the name of a container's port")
    .optional()
    .describe(
      "A number, or a container port's name; pods without that name are left out. Default: the port of the template's `url`. With `target_relabel`, each port of each container is a target if the template has no port or a rule reads a container's labels.",
    ),
  cluster_label: text
    .optional()
    .describe(
      "The label of a pod that names its cluster. `broker.cluster` is then `NAMESPACE/VALUE`. For a pod without that label, the value is the name of its owner, such as a StatefulSet.",
    ),
  url: url.optional().describe("The API server. Default: that of the gateway's own pod, with its service account."),
  ...remoteKeys,
});
type Config = z.output<typeof schema>;

const podList = z.object({
  metadata: z.object({ continue: z.string().optional() }).optional(),
  items: z.array(pod).nullable(),
});

export const kubernetesKind: DiscoveryKind<Config> = {
  type: "kubernetes",
  schema,
  async open(config, limits) {
    const { HttpClient } = await import("../runtime/http/client.js");
    let client: HttpClient | undefined;
    return {
      sources: () => (config.namespaces.length > 0 ? config.namespaces : [ALL_NAMESPACES]),
      find(namespace) {
        if (!client) {
          const remote = config.url === undefined ? ownCluster(config) : { ...config, url: config.url };
          client = new HttpClient(remote.url, remote, { maxBodyBytes: limits.max_body_size });
        }
        return listPods(client, namespace, config);
      },
      close: () => client?.close(),
    };
  },
};

/**
 * The API server of the pod that the gateway runs in. The service account's token is sent only to that server, and is
 * read for each request because Kubernetes rotates it.
 */
export function ownCluster(
  remote: RemoteConfig,
  env = process.env,
  account = SERVICE_ACCOUNT,
): RemoteConfig & { url: string } {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const refusal = (message: string): GatewayError =>
    new GatewayError("NO_SERVICE_ACCOUNT", {
      message,
      hint: "run the gateway in a pod with automountServiceAccountToken, or give the API server's url and a login",
    });
  if (!host) throw refusal("the gateway is not running in a Kubernetes pod: KUBERNETES_SERVICE_HOST is not set");
  const token = new Secret(() => {
    try {
      return readText(join(account, "token")).trim();
    } catch (error) {
      throw refusal((error as Error).message);
    }
  });
  return {
    ...remote,
    url: `https://${hostAndPort(host, port)}`,
    bearer_token: remote.bearer_token ?? token,
    tls: { ...remote.tls, ca_file: remote.tls.ca_file ?? join(account, "ca.crt") },
  };
}

/** Lists all pods at each refresh. Unlike a watch, that needs only the verb `list`, and cannot silently fall behind. */
async function listPods(
  client: HttpClient,
  namespace: string,
  config: Config & SharedKeys,
): Promise<DiscoveredTarget[]> {
  const path = namespace === ALL_NAMESPACES ? "/api/v1/pods" : `/api/v1/namespaces/${namespace}/pods`;
  const where = `the list of pods in ${namespace || "all namespaces"}`;
  const query = new URLSearchParams({ limit: `${PODS_PER_REQUEST}` });
  if (config.selector) query.set("labelSelector", config.selector);
  if (config.field_selector) query.set("fieldSelector", config.field_selector);
  // Rules written for Prometheus expect a target for each container port, and choose among them.
  const rules = config.target_relabel;
  const everyPort =
    (rules.length > 0 && URL.parse(config.scrape?.url ?? "")?.port === "") ||
    rules.some(({ source_labels }) =>
      source_labels?.some((name) => name.startsWith("__meta_kubernetes_pod_container_")),
    );
  const options = { namespace, port: config.port, everyPort, clusterLabel: config.cluster_label };
  const targets: DiscoveredTarget[] = [];
  for (let requests = 0; requests < MAX_REQUESTS; requests++) {
    const reply = await client.request({ path: `${path}?${query.toString()}`, allow: Object.keys(HINTS).map(Number) });
    if (reply.status in HINTS) throw refused(where, reply.status, await reply.text());
    const { metadata, items } = parsed(podList, await reply.json(), where, "a PodList");
    targets.push(...(items ?? []).flatMap((item) => targetsOfPod(item, options)));
    if (!metadata?.continue) return targets;
    query.set("continue", metadata.continue);
  }
  throw refused(where, 400, `it has not ended after ${MAX_REQUESTS} requests`);
}

const HINTS: Record<number, string> = {
  400: "check the selector",
  403: "bind the gateway's account to a Role that may list pods there, or to a ClusterRole for all namespaces",
};

function refused(where: string, status: number, body: string): GatewayError {
  const reason = /"message": ?"((?:[^"\\]|\\.)*)"/.exec(body)?.[1]?.replaceAll('\\"', '"') ?? body;
  return new GatewayError("PODS_REFUSED", { message: `${where} failed: ${quoted(reason)}`, hint: HINTS[status] });
}
