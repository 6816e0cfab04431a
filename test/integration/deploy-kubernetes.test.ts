/**
 * The chart and the kustomize bases on a Kubernetes API server. The commands are those of the manual. There is no
 * kubelet and no operator, so no pod starts, and the test runs the gateway with the settings of its pod.
 */
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, ROOT } from "../../tools/rig/basics.js";
import { launch, program } from "../../tools/rig/programs.js";
import { inOwnNetwork, manualBlock, shell, stepsOf } from "../support/deployment.js";
import { startEtcd } from "../support/etcd.js";

const MINUTES = 60_000;
const manual = (heading) => manualBlock("kubernetes.md", heading);

/** A synthetic definition that accepts any content, in place of an operator's own. */
const customResource = (group, version, kind) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${kind.toLowerCase()}s.${group}` },
  spec: {
    group,
    scope: "Namespaced",
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: version,
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

async function startApiServer(t, directory) {
  const [etcd] = await startEtcd(t);
  const file = (name, content) => (writeFileSync(join(directory, name), content), join(directory, name));
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const key = file("signing.key", privateKey.export({ type: "sec1", format: "pem" }));
  const flags = [
    `--etcd-servers=${etcd.url}`,
    `--cert-dir=${directory}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--authorization-mode=RBAC",
    `--token-auth-file=${file("tokens.csv", "admin-token,admin,admin,system:masters\n")}`,
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
  ];
  const kubeconfig = {
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
    clusters: [
      {
        name: "test",
        cluster: { server: "https://127.0.0.1:6443", "certificate-authority": join(directory, "apiserver.crt") },
      },
    ],
    users: [{ name: "admin", user: { token: "admin-token" } }],
  };
  const env = {
    PATH: `${dirname(program("kubectl"))}:${process.env.PATH}`,
    HOME: directory,
    KUBECONFIG: file("kubeconfig", JSON.stringify(kubeconfig)),
    PASSWORD: "p4ss",
    SLACK_WEBHOOK_URL: "http://127.0.0.1:1/hook",
  };
  const cluster = shell(t, [], { cwd: ROOT, env });
  const start = () => launch(t, program("kube-apiserver"), flags, { env: { ...process.env, GOGC: "400" } });
  let server = start();
  await eventually(async () => {
    await sleep(2000);
    const { exitCode, signalCode, output } = server;
    // The server exits if a step of its start takes 30 seconds, which happens under QEMU on a loaded machine.
    if ((exitCode ?? signalCode) !== null) {
      t.diagnostic(`kube-apiserver is started again after: ${output.stderr.slice(-500)}`);
      server = start();
    }
    assert.ok(output.stderr.includes("Serving securely"), output.stderr.slice(-2000));
    await cluster.sh("kubectl get --raw /readyz");
  }, 6 * MINUTES);
  return cluster;
}

await inOwnNetwork(
  () => {},
  (directory) => {
    test("the chart and the bases", async (t) => {
      const { sh, attempt } = await startApiServer(t, directory);
      const step = stepsOf(t);
      const get = async (what) => JSON.parse(await sh(`kubectl -n messaging get ${what} -o json`));
      const withInput = (command, value) => `kubectl -n messaging ${command} <<'END'\n${JSON.stringify(value)}\nEND`;
      // To validate a List, kubectl would ask for the whole OpenAPI document, which is slow to build under QEMU.
      const create = (...items) =>
        sh(withInput("create --validate=false -f -", { apiVersion: "v1", kind: "List", items }));
      const token = () => sh(manual("Open the status page").replace(/.*port-forward.*/, ""));
      await sh(
        "kubectl create namespace messaging; kubectl create namespace monitoring; kubectl -n messaging create serviceaccount default",
      );

      /** The variables of a workload's gateway container, resolved as the kubelet would. */
      async function variablesOf({ spec, metadata }) {
        const { env, envFrom } = spec.template.spec.containers.find(({ name }) => name === "brokerscope");
        const { items } = await get("configmaps,secrets");
        const data = (kind, { name }) => {
          const entries = Object.entries(
            items.find((item) => item.kind === kind && item.metadata.name === name)?.data ?? {},
          );
          return Object.fromEntries(entries.map(([key, value]) => [key, kind === "Secret" ? atob(value) : value]));
        };
        const fields = { "metadata.name": `${metadata.name}-0`, "metadata.namespace": metadata.namespace };
        const resolve = ({ secretKeyRef, fieldRef }) =>
          fieldRef ? fields[fieldRef.fieldPath] : data("Secret", secretKeyRef)[secretKeyRef.key];
        return Object.assign(
          {},
          ...envFrom.map(({ configMapRef, secretRef }) =>
            secretRef ? data("Secret", secretRef) : data("ConfigMap", configMapRef),
          ),
          ...env.map(({ name, value, valueFrom }) => ({ [name]: value ?? resolve(valueFrom) })),
        );
      }

      await step("the chart installs with a token and a NetworkPolicy, and an upgrade keeps the token", async () => {
        await sh(manual("Install with Helm"));
        const first = await token();
        assert.match(first, /^\w{32}$/);
        const [{ from }] = (await get("networkpolicy brokerscope")).spec.ingress;
        assert.deepEqual(from, [{ podSelector: { matchLabels: { "app.kubernetes.io/name": "brokerscope" } } }]);
        await sh(manual("Give the gateway its secrets").replace("--reuse-values", "--reuse-values --set replicas=1"));
        assert.equal(await token(), first);
      });

      await step("with its pod's settings and service account, the gateway finds the operator's pods", async (t) => {
        const pod = (name, labels) => ({
          apiVersion: "v1",
          kind: "Pod",
          metadata: {
            name,
            labels: { "app.kubernetes.io/component": "rabbitmq", "app.kubernetes.io/name": "orders", ...labels },
          },
          spec: { containers: [{ name: "rabbitmq", image: "rabbitmq" }] },
        });
        await create(pod("orders-server-0"), pod("orders-server-1", { brokerscope: "sidecar" }));
        for (const n of [0, 1]) {
          const status = { phase: "Running", podIP: `127.0.1.${n + 1}`, podIPs: [{ ip: `127.0.1.${n + 1}` }] };
          await sh(
            `kubectl -n messaging patch pod orders-server-${n} --subresource status -p '${JSON.stringify({ status })}'`,
          );
        }
        const file = join(directory, "brokerscope.yaml");
        writeFileSync(file, (await get("configmap brokerscope")).data["brokerscope.yaml"]);
        const env = {
          ...(await variablesOf(await get("statefulset brokerscope"))),
          PATH: process.env.PATH,
          STATE_DIRECTORY: join(directory, "state"),
          KUBERNETES_SERVICE_HOST: "127.0.0.1",
          KUBERNETES_SERVICE_PORT: "6443",
          ACCOUNT_TOKEN: await sh("kubectl -n messaging create token brokerscope"),
        };
        const mountAccount = `mount -t tmpfs tmpfs /run; account=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $account
          echo -n "$ACCOUNT_TOKEN" >$account/token; cp ${directory}/apiserver.crt $account/ca.crt; exec "$@"`;
        const command = [
          process.execPath,
          "--import",
          join(ROOT, "tools/register.js"),
          join(ROOT, "src/main.ts"),
          "--config",
          file,
        ];
        const gateway = launch(t, "unshare", ["--mount", "bash", "-ec", mountAccount, "bash", ...command], { env });

        const url = "http://127.0.0.1:9464/api/status";
        const headers = { authorization: `Bearer ${await token()}` };
        const { exporters, notifiers } = await eventually(async () => {
          const status = await (await fetch(url, { headers })).json();
          const brokers = status.resources
            .filter(({ kind }) => kind === "rabbitmq")
            .map(({ cluster, node }) => [cluster, node]);
          assert.deepEqual(brokers, [["messaging/orders", "orders-server-0"]], gateway.output.stderr);
          return status;
        }, MINUTES);
        assert.match(exporters[0].endpoint, /^http:\/\/collector\.monitoring:4318/);
        assert.deepEqual([notifiers.length, (await fetch(url)).status], [1, 401]);
        const may = async (what) =>
          (await attempt(`kubectl auth can-i ${what} --as system:serviceaccount:messaging:brokerscope`)).stdout;
        assert.deepEqual(
          [await may("get secrets -n messaging"), await may("list pods -n monitoring")],
          ["no\n", "no\n"],
        );
      });

      await step("the chart's other values give valid objects, and its schema refuses a mistyped one", async () => {
        const install = "helm install wide deploy/helm/brokerscope -n monitoring";
        const values = {
          discovery: { allNamespaces: true },
          image: { pullSecrets: ["registry"] },
          nodeSelector: { pool: "system" },
          tolerations: [{ operator: "Exists" }],
          storage: { className: "fast" },
          networkPolicy: { from: [{ namespaceSelector: {} }] },
        };
        await sh(`${install} --values - <<<'${JSON.stringify(values)}'`);
        await sh("kubectl auth can-i list pods --all-namespaces --as system:serviceaccount:monitoring:wide");
        assert.match(
          (await attempt("helm template deploy/helm/brokerscope --set replica=2")).stderr,
          /schema[^]*replica/,
        );
      });

      await step("the example overlay sets the backend through the variable, and the other bases apply", async () => {
        await sh("kubectl -n messaging delete secret/brokerscope statefulset/brokerscope");
        await sh(manual("Install with kustomize"));
        const variables = await variablesOf(await get("statefulset brokerscope"));
        assert.deepEqual(
          [variables.OTEL_EXPORTER_OTLP_ENDPOINT, variables.BROKERSCOPE_TOKEN.length],
          ["http://collector.monitoring:4318", 32],
        );
        await create(
          customResource("rabbitmq.com", "v1beta1", "RabbitmqCluster"),
          customResource("keda.sh", "v1alpha1", "ScaledObject"),
          customResource("keda.sh", "v1alpha1", "TriggerAuthentication"),
        );
        await sh("kubectl wait --for condition=established crd --all");
        await sh(
          `kubectl apply -k deploy/kubernetes/central-all-namespaces; kubectl apply -k deploy/kubernetes/keda\n${manual("Beside LavinMQ")}`,
        );
      });

      await step(
        "the sidecar for an existing cluster can be added to a StatefulSet, unlike that for a new one",
        async () => {
          // A StatefulSet like the operator's. The operator merges the override into it with a strategic merge patch.
          const labels = { "app.kubernetes.io/name": "orders" };
          await create(
            {
              apiVersion: "rabbitmq.com/v1beta1",
              kind: "RabbitmqCluster",
              metadata: { name: "orders" },
              spec: { override: {} },
            },
            {
              apiVersion: "apps/v1",
              kind: "StatefulSet",
              metadata: { name: "orders-server" },
              spec: {
                selector: { matchLabels: labels },
                template: { metadata: { labels }, spec: { containers: [{ name: "rabbitmq", image: "rabbitmq" }] } },
                volumeClaimTemplates: [
                  {
                    metadata: { name: "persistence" },
                    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "10Gi" } } },
                  },
                ],
              },
            },
          );
          await sh(manual("In an existing RabbitMQ cluster") + manual("In a new RabbitMQ cluster"));
          const merge = async (name) =>
            attempt(
              withInput(
                "patch statefulset orders-server --patch-file /dev/stdin",
                (await get(`rabbitmqcluster ${name}`)).spec.override.statefulSet,
              ),
            );
          assert.match((await merge("rabbitmq")).stderr, /updates to statefulset spec .* are forbidden/);
          assert.equal((await merge("orders")).stderr, "");
          const { containers } = (await get("statefulset orders-server")).spec.template.spec;
          assert.deepEqual(
            containers.map(({ name }) => name),
            ["rabbitmq", "brokerscope"],
          );
        },
      );
    });
  },
);
