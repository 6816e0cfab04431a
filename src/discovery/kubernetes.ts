import { join } from "node:path";
import * as z from "zod";
import { GatewayError } from "../model/errors.js";
import { quoted } from "../model/peer-text.js";
import type { HttpClient } from "../runtime/http/client.js";
import { readText } from "../schema/files.js";
import { peerKeys, type PeerConfig } from "../schema/peer.js";
import { Secret } from "../schema/secret.js";
import { text, url } from "../schema/values.js";
import { hostAndPort } from "./address.js";
import { parsed } from "./groups.js";
import type { DiscoveryKind, Target } from "./kind.js";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
/** A pod's description takes about 10 KB, so this bounds what is in memory at once. */
const PODS_A_REQUEST = 250;
const MAX_REQUESTS = 400;
const ALL_NAMESPACES = "";

const schema = z.strictObject({
  namespaces: z
    .array(text.regex(/^[a-z\d][a-z\d-]{0,62}$/, "expected a namespace's name: lower-case letters, digits and -"))
    .default([])
    .describe("Where to list pods. Default: everywhere, which needs a ClusterRole."),
  selector: text.optional().describe("A label selector, as for `kubectl get pods -l`. Default: every pod."),
  port: text
    .regex(/^[a-z\d-]{1,15}$/, "expected a number, or the name of a container's port")
    .optional()
    .describe(
      "A number, or a container port's name; pods without it are left out. Default: that of the template's `url`.",
    ),
  cluster_label: text
    .optional()
    .describe(
      "The label of a pod that names its cluster. `broker.cluster` is then `NAMESPACE/VALUE`. A pod without it takes the name of its owner, such as a StatefulSet.",
    ),
  url: url.optional().describe("The API server. Default: that of the gateway's own pod, with its service account."),
  ...peerKeys,
});
type Config = z.output<typeof schema>;

const ports = z.array(z.object({ name: z.string().optional(), containerPort: z.number() }));
const pod = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string().optional(),
    labels: z.record(z.string(), z.string()).optional(),
    ownerReferences: z.array(z.object({ name: z.string() })).optional(),
  }),
  spec: z.object({ containers: z.array(z.object({ ports: ports.optional() })).optional() }).optional(),
  status: z.object({ phase: z.string().optional(), podIP: z.string().optional() }).optional(),
});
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
      places: () => (config.namespaces.length > 0 ? config.namespaces : [ALL_NAMESPACES]),
      find(namespace) {
        if (!client) {
          const peer = config.url === undefined ? ownCluster(config) : { ...config, url: config.url };
          client = new HttpClient(peer.url, peer, { maxBodyBytes: limits.max_body_size });
        }
        return listPods(client, namespace, config);
      },
      close: () => client?.close(),
    };
  },
};

/** The service account's token goes to no other server than the pod's own. It rotates, so it is read at each use. */
export function ownCluster(
  peer: PeerConfig,
  env = process.env,
  account = SERVICE_ACCOUNT,
): PeerConfig & { url: string } {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const refusal = (message: string): GatewayError =>
    new GatewayError("NO_SERVICE_ACCOUNT", {
      message,
      hint: "run the gateway in a pod with automountServiceAccountToken, or give the API server's url and a login",
    });
  if (!host) throw refusal("the gateway is not in a pod of Kubernetes, since KUBERNETES_SERVICE_HOST is not set");
  const token = new Secret(() => {
    try {
      return readText(join(account, "token")).trim();
    } catch (error) {
      throw refusal((error as Error).message);
    }
  });
  return {
    ...peer,
    url: `https://${hostAndPort(host, port)}`,
    bearer_token: peer.bearer_token ?? token,
    tls: { ...peer.tls, ca_file: peer.tls.ca_file ?? join(account, "ca.crt") },
  };
}

/** A list at each refresh needs no `watch` in the Role, and cannot fall behind unnoticed. */
async function listPods(client: HttpClient, namespace: string, config: Config): Promise<Target[]> {
  const path = namespace === ALL_NAMESPACES ? "/api/v1/pods" : `/api/v1/namespaces/${namespace}/pods`;
  const where = `the list of pods in ${namespace || "all namespaces"}`;
  const query = new URLSearchParams({ limit: `${PODS_A_REQUEST}` });
  if (config.selector) query.set("labelSelector", config.selector);
  const targets: Target[] = [];
  for (let requests = 0; requests < MAX_REQUESTS; requests++) {
    const reply = await client.request({ path: `${path}?${query.toString()}`, allow: Object.keys(HINTS).map(Number) });
    if (reply.status in HINTS) throw refused(where, reply.status, await reply.text());
    const { metadata, items } = parsed(podList, await reply.json(), where, "a PodList");
    targets.push(...(items ?? []).flatMap((item) => targetOf(item, namespace, config) ?? []));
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
  const said = /"message": ?"((?:[^"\\]|\\.)*)"/.exec(body)?.[1]?.replaceAll('\\"', '"') ?? body;
  return new GatewayError("PODS_REFUSED", { message: `${where} failed: ${quoted(said)}`, hint: HINTS[status] });
}

/** A pod that is not ready is watched too, since that is when it matters. */
function targetOf(
  { metadata, spec, status }: z.output<typeof pod>,
  listed: string,
  config: Config,
): Target | undefined {
  if (!status?.podIP || status.phase === "Succeeded" || status.phase === "Failed") return undefined;
  let port: string | number | undefined = config.port;
  if (port !== undefined && !/^\d+$/.test(port)) {
    port = spec?.containers
      ?.flatMap((container) => container.ports ?? [])
      .find(({ name }) => name === port)?.containerPort;
    if (port === undefined) return undefined;
  }
  const { name, namespace = listed, labels = {}, ownerReferences } = metadata;
  const cluster = config.cluster_label && (labels[config.cluster_label] ?? ownerReferences?.[0]?.name);
  return {
    address: hostAndPort(status.podIP, port),
    labels: { namespace, pod: name, __node__: name, ...(cluster && { __cluster__: `${namespace}/${cluster}` }) },
  };
}
