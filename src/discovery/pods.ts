/** Turns the Kubernetes API's description of a pod into targets, with the `__meta_*` labels of Prometheus's role `pod`. */
import * as z from "zod";
import type { Labels } from "../model/metric.js";
import { hostAndPort } from "./address.js";
import type { DiscoveredTarget } from "./kind.js";

const texts = z.record(z.string(), z.string()).default({});
const text = z.string().default("");
const port = z.object({ name: text, containerPort: z.number(), protocol: z.string().default("TCP") });
const containers = z.array(z.object({ name: text, image: text, ports: z.array(port).default([]) })).default([]);
const containerStatuses = z.array(z.object({ name: text, containerID: text })).default([]);

export const pod = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string().optional(),
    uid: text,
    labels: texts,
    annotations: texts,
    ownerReferences: z.array(z.object({ name: text, kind: text, controller: z.boolean().optional() })).default([]),
  }),
  spec: z.object({ nodeName: text, containers, initContainers: containers }).prefault({}),
  status: z
    .object({
      phase: text,
      podIP: text,
      hostIP: text,
      conditions: z.array(z.object({ type: text, status: text })).default([]),
      containerStatuses,
      initContainerStatuses: containerStatuses,
    })
    .prefault({}),
});
type Pod = z.output<typeof pod>;

export interface PodOptions {
  /** The namespace that was listed, for a pod that does not name its own. */
  readonly namespace: string;
  /** A port's number or name. */
  readonly port: string | undefined;
  /**
   * When no `port` is configured, whether to make a target for each port of each container instead of one target for
   * the pod.
   */
  readonly everyPort: boolean;
  readonly clusterLabel: string | undefined;
}

const META = "__meta_kubernetes_pod_";

/** A pod that is not ready is a target too, because that is when its metrics matter most. */
export function targetsOfPod(
  pod: Pod,
  { namespace: listed, port, everyPort, clusterLabel }: PodOptions,
): DiscoveredTarget[] {
  const { podIP, phase } = pod.status;
  if (podIP === "" || phase === "Succeeded" || phase === "Failed") return [];
  const { name, namespace = listed, labels, ownerReferences } = pod.metadata;
  const cluster = clusterLabel && (labels[clusterLabel] ?? ownerReferences[0]?.name);
  const shared = {
    namespace,
    pod: name,
    __node__: name,
    ...(cluster && { __cluster__: `${namespace}/${cluster}` }),
    __meta_kubernetes_namespace: namespace,
    ...podLabels(pod),
  };
  const targetOf = ({ number, labels }: Partial<ContainerPort>): DiscoveredTarget => ({
    address: hostAndPort(podIP, number),
    labels: { ...shared, ...labels },
  });

  const ports = portsOf(pod);
  if (port === undefined) return everyPort ? ports.map(targetOf) : [targetOf({})];
  const isNumber = /^\d+$/.test(port);
  const declared = ports.find((each) => (isNumber ? each.number === Number(port) : each.name === port));
  return declared ? [targetOf(declared)] : isNumber ? [targetOf({ number: Number(port) })] : [];
}

function podLabels({ metadata, spec, status }: Pod): Labels {
  const controller = metadata.ownerReferences.find((owner) => owner.controller);
  const all: Record<string, string> = {
    name: metadata.name,
    uid: metadata.uid,
    ip: status.podIP,
    host_ip: status.hostIP,
    node_name: spec.nodeName,
    phase: status.phase,
    ready: status.conditions.find(({ type }) => type === "Ready")?.status.toLowerCase() ?? "unknown",
    controller_kind: controller?.kind ?? "",
    controller_name: controller?.name ?? "",
  };
  for (const [kind, pairs] of Object.entries({ label: metadata.labels, annotation: metadata.annotations })) {
    for (const [key, value] of Object.entries(pairs)) {
      all[`${kind}_${key.replace(/\W/g, "_")}`] = value;
      all[`${kind}present_${key.replace(/\W/g, "_")}`] = "true";
    }
  }
  return withPrefix(META, all);
}

/** One declared port of a container, or a container that declares no port. */
interface ContainerPort {
  readonly number?: number;
  readonly name?: string;
  readonly labels: Labels;
}

/** Init containers are included, because Kubernetes declares native sidecars there. */
function portsOf({ spec, status }: Pod): ContainerPort[] {
  const statuses = [...status.containerStatuses, ...status.initContainerStatuses];
  return [...spec.containers, ...spec.initContainers].flatMap((container, index): ContainerPort[] => {
    const labels = withPrefix(`${META}container_`, {
      name: container.name,
      image: container.image,
      id: statuses.find(({ name }) => name === container.name)?.containerID ?? "",
      init: String(index >= spec.containers.length),
    });
    if (container.ports.length === 0) return [{ labels }];
    return container.ports.map(({ name, containerPort: number, protocol }) => ({
      number,
      name,
      labels: { ...labels, ...withPrefix(`${META}container_port_`, { name, number: String(number), protocol }) },
    }));
  });
}

function withPrefix(prefix: string, labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).map(([name, value]) => [prefix + name, value]));
}
