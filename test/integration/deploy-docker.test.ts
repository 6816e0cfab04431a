/**
 * The image and the Compose file on a Docker engine. The commands are those of the manual. The tests reach no image
 * registry, so the base images are stand-ins made from Debian's packages.
 */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { addNode, NODE_MAJOR } from "../../tools/package/node-runtime.js";
import { eventually, ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import {
  childrenOf,
  debianRoots,
  inOwnNetwork,
  launchIsolated,
  manualBlock,
  mountCopy,
  shell,
  stepsOf,
} from "../support/deployment.js";

const MINUTES = 60_000;
const manual = (heading, language) => manualBlock("docker.md", heading, language);

/** Collects what the stand-in for the `node` image adds to Debian 12: Node.js, npm, and the project's npm packages. */
function gatherStandIns(directory) {
  const npm = (...args) => execFileSync(program("npm"), args, { cwd: directory, encoding: "utf8" }).trim();
  for (const file of ["package.json", "package-lock.json"]) cpSync(join(ROOT, file), join(directory, file));
  npm("ci", "--ignore-scripts", "--no-audit", "--cache", "images/npm-cache");
  npm("install", "--global", "--prefix", "images/local", `npm@${npm("--version")}`);
  addNode(join(directory, "images/local"));
  // Debian builds Prometheus without its OTLP receiver, so this server stands in for it. It prints the metric names it gets.
  const receiver = `http.createServer(async (request, response) => {
    const body = zlib.gunzipSync(Buffer.concat(await request.toArray())).toString("latin1");
    console.log(request.url, ...new Set(body.match(/broker[.][a-z_.]+/g)));
    response.end();
  }).listen(9090)`;
  writeFileSync(join(directory, "images/receiver.js"), receiver);
  const dockerfile = `FROM debian12 AS node
COPY local /usr/local
COPY npm-cache /npm-cache
ENV npm_config_cache=/npm-cache npm_config_offline=true npm_config_audit=false npm_config_registry=${npm("config", "get", "registry")}

FROM debian12 AS rabbitmq
RUN echo '[rabbitmq_management,rabbitmq_prometheus].' >/etc/rabbitmq/enabled_plugins
USER rabbitmq
ENV HOME=/var/lib/rabbitmq RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+sbwt none +sbwtdcpu none +sbwtdio none"
CMD ["/usr/lib/rabbitmq/bin/rabbitmq-server"]

FROM node AS prometheus
COPY receiver.js /
ENTRYPOINT ["sh", "-c", "exec node --eval \\"$(cat /receiver.js)\\""]
`;
  writeFileSync(join(directory, "images/Dockerfile"), dockerfile);
}

/** Starts dockerd in a copy of the Debian unstable root, with the project at /project. */
async function startDocker(t, prepared, variables) {
  const directory = temporaryDirectory(t);
  mkdirSync(join(directory, "docker"));
  const engine = launchIsolated(
    t,
    `${mountCopy(debianRoots().unstable, directory)}
    cd ${directory}/root
    mkdir -p project images var/lib/docker old
    mount --bind -o ro ${ROOT} project
    mount --bind ${prepared}/images images
    mount --bind ../docker var/lib/docker
    mount --rbind /dev dev
    mount -t proc proc proc
    mount -t sysfs sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    mount -t tmpfs tmpfs run
    pivot_root . old
    umount --lazy /old
    mount --make-rshared /
    exec dockerd`,
  );
  const dockerd = await eventually(() => {
    assert.match(engine.output.stderr, /API listen on/);
    return childrenOf(engine.pid)[0];
  }, MINUTES);
  const env = { PATH: "/usr/sbin:/usr/bin", HOME: "/root", ...variables };
  const host = shell(t, ["nsenter", "--all", "--target", dockerd, "env", "-C", "/project"], { env });
  await host.sh(`tar -C /srv/debian12 --exclude='./usr/share/[dlm][oa]*' --exclude=./var/lib/apt --exclude=./var/cache -c . | docker import - debian12
    docker tag debian12 busybox:1.37
    docker build /images --target node --tag node:${NODE_MAJOR}-slim
    docker build /images --target rabbitmq --tag rabbitmq:4-management
    docker build /images --target prometheus --tag prom/prometheus:v3.5.0`);
  return host;
}

await inOwnNetwork(gatherStandIns, (prepared) => {
  test("the image and the Compose file", async (t) => {
    const { sh, attempt } = await startDocker(t, prepared, {
      RABBITMQ_PASSWORD: "guest",
      SLACK_WEBHOOK_URL: "http://127.0.0.1:1/",
    });
    const step = stepsOf(t);
    const get = (url, token) => fetch(url, { headers: token && { authorization: `Bearer ${token}` } });
    const metrics = (token) =>
      eventually(async () => {
        const page = await (await get("http://127.0.0.1:9464/metrics", token)).text();
        assert.match(page, /^system_uptime/m);
        return page;
      }, MINUTES);
    const remove = () => sh("docker stop brokerscope; docker rm brokerscope");

    await step("the Dockerfile builds", () => sh(manual("Build the image")));

    await step(
      "in the host's network, it serves the host's metrics, and no single file counts as a mount point",
      async () => {
        await sh(manual("Watch the broker on this host"));
        const mountPoints = new Set((await metrics()).match(/(?<=mountpoint=")[^"]+/g));
        assert.deepEqual(
          [...mountPoints].filter((point) => point.startsWith("/etc")),
          [],
        );
        assert.ok(mountPoints.has("/"));
        assert.match(await sh("docker logs brokerscope 2>&1"), /BROKERSCOPE_LISTEN/);
        await sh("docker stop brokerscope");
        assert.equal(await sh("docker wait brokerscope; docker rm brokerscope >/dev/null"), "0");
      },
    );

    await step("a stop straight after the start does not end in a kill", async () => {
      for (const delay of [0, 0, 0.1, 0.2]) {
        const id = await sh(`id=$(docker run -d --network none brokerscope); sleep ${delay}; docker stop $id`);
        assert.match(await sh(`docker wait ${id}`), /^(?:0|143)$/, await sh(`docker logs ${id} 2>&1`));
      }
    });

    await step("a published port needs the token, and a new container on the volume keeps its name", async () => {
      const instances = [];
      while (instances.length < 2) {
        const token = (await sh(`${manual("Publish the port")}echo "$BROKERSCOPE_TOKEN"`)).split("\n").at(-1);
        instances.push(...new Set((await metrics(token)).match(/ ?\binstance="[^"]+"/g)));
        assert.equal((await get("http://127.0.0.1:9464/api/status")).status, 401);
        await remove();
      }
      assert.deepEqual(instances, [instances[0], instances[0]]);
    });

    await step("another user can write to a new volume", async () => {
      for (const user of ["--user 999", "--user 999:999 --group-add 0"]) {
        await sh(
          `docker run -d --name brokerscope --read-only --network host ${user} -e OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 brokerscope`,
        );
        assert.match(await metrics(), /^brokerscope_\w*backlog_durable\{.* 1$/m);
        assert.doesNotMatch(await sh("docker logs brokerscope 2>&1"), /STATE_UN/);
        await remove();
      }
    });

    await step(
      "as a sidecar, it outlives an invalid file, and reloads when the file changes or on SIGHUP",
      async () => {
        const logged = (pattern) =>
          eventually(async () => assert.match(await sh("docker logs brokerscope 2>&1"), pattern), MINUTES);
        // Kubernetes updates a ConfigMap by pointing a symbolic link at a new file.
        const setFile = (name, content) =>
          sh(`cd /srv/config; echo '${content}' >${name}; ln -s ${name} new; mv new brokerscope.yaml`);
        await sh("mkdir /srv/config");
        await setFile("1", "intervall: 1s");
        await sh(
          "docker run -d --name brokerscope --network host -v /srv/config:/etc/brokerscope:ro -e BROKERSCOPE_RESTART=always brokerscope run --watch",
        );
        await logged(/intervall: unknown key/);
        await setFile("2", "{}");
        await logged(/started/);
        await setFile("3", "interval: 2s");
        await logged(/configuration reloaded/);
        await sh("docker kill --signal HUP brokerscope");
        await logged(/configuration reloaded[^]*configuration reloaded/);
        assert.equal(
          await sh("docker stop brokerscope >/dev/null; docker wait brokerscope; docker rm brokerscope >/dev/null"),
          "0",
        );
      },
    );

    await step("Compose's sidecar exports its RabbitMQ's metrics, and its page needs the generated token", async () => {
      const commands = manual("Try a whole stack with Compose").replace(
        "--build",
        "--build rabbitmq rabbitmq-sidecar prometheus",
      );
      const token = (await sh(commands)).split("\n").at(-1);
      const received = () => sh("docker logs brokerscope-prometheus-1");
      await eventually(
        async () => assert.match(await received(), /^\/api\/v1\/otlp\/v1\/metrics .*broker\.messages\.ready/m),
        3 * MINUTES,
      );
      const page = "http://127.0.0.1:9465/api/status";
      assert.deepEqual([(await get(page)).status, (await get(page, token)).status], [401, 200]);
    });

    await step("with the manual's file, a container reads a broker in another container", async () => {
      await sh(
        `mkdir /srv/manual; cat >/srv/manual/brokerscope.yaml <<'END'\n${manual("Use a configuration file", "yaml")}END`,
      );
      await sh(`cd /srv/manual\n${manual("Use a configuration file").replace("messaging", "brokerscope_default")}`);
      // This broker has no user of the manual's name, so only the management API fails.
      const { stdout } = await attempt("docker exec brokerscope brokerscope once");
      assert.match(stdout, /^broker_up\{.*instance="rabbitmq".* 1$/m);
    });
  });
});
