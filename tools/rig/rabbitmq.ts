/**
 * Throwaway RabbitMQ nodes on free loopback ports.
 *
 * RABBITMQ_3_BIN  The folder that holds a 3.x `rabbitmq-server`. Default: Debian 12's /usr/lib/rabbitmq/bin.
 * RABBITMQ_4_BIN  The same for 4.x, such as `sbin` of the generic Unix build. Its Erlang must be on PATH.
 * PEERS_ROOT      Without RABBITMQ_4_BIN: a Debian sid root with the package rabbitmq-server and /proc mounted, to
 *                 chroot into, which needs root. Default: ~/.cache/brokerscope-peers.
 */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { defer, eventually, type Scope } from "./basics.js";
import { freePort, launch, type Launched } from "./programs.js";

const DEBIAN_BIN = "/usr/lib/rabbitmq/bin";
/** Limits Erlang to two schedulers that sleep when idle, and binds Erlang distribution to loopback only. */
const ERLANG_FLAGS = "+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}";
const START_TIMEOUT_MS = 240_000;

type Settings = Record<string, string | number | boolean>;

export interface RabbitmqOptions {
  version?: 3 | 4;
  /**
   * Settings to add to rabbitmq.conf. If it is a function, it is called for each node with the path of that node's
   * folder.
   */
  settings?: Settings | ((folder: string) => Promise<Settings>);
  /** Extra files to write to each RabbitMQ node's folder, by file name. */
  files?: Record<string, Buffer>;
  /** Plugins to enable in addition to management and Prometheus. */
  plugins?: readonly string[];
}

export interface RabbitmqNode {
  readonly name: string;
  readonly pid: number;
  readonly metricsUrl: string;
  readonly managementUrl: string;
  /** The value for the gateway's `management` setting, with the administrator `guest`. */
  readonly management: { url: string; username: string; password: string };
  readonly amqpUrl: string;
  readonly amqpPort: number;
  readonly logFile: string;
  readonly dataDir: string;
  /** All the settings in this node's rabbitmq.conf. */
  readonly settings: Settings;
  /**
   * Runs a RabbitMQ command-line tool against this node, and resolves to its standard output. `ctl` does the same for
   * rabbitmqctl.
   */
  tool(program: string, ...args: string[]): Promise<string>;
  ctl(...args: string[]): Promise<string>;
  /** Calls the management API as `guest`. */
  api(method: string, path: string, body?: unknown): Promise<unknown>;
  kill(signal: "SIGSTOP" | "SIGCONT" | "SIGKILL" | "SIGTERM"): void;
  /** Stops the node if it runs, and starts it again with the same data and ports. */
  restart(): Promise<void>;
}

/**
 * What the nodes of a test cluster share: a home directory for the Erlang cookie, and an epmd. If the nodes run in a
 * chroot, `bin` and `home` are paths inside it.
 */
interface Site {
  readonly root: string;
  readonly bin: string;
  readonly home: string;
  readonly env: NodeJS.ProcessEnv;
  readonly command: (program: string, args: string[]) => [string, string[]];
}

/** Starts one RabbitMQ node, which is removed when the test ends. */
export async function startRabbitmq(t: Scope, options: RabbitmqOptions = {}): Promise<RabbitmqNode> {
  return (await startCluster(t, { ...options, size: 1 }))[0]!;
}

/** Starts several nodes as one cluster, which is removed when the test ends. */
export async function startCluster(
  t: Scope,
  { version = 4, size = 3, settings = {}, ...extras }: RabbitmqOptions & { size?: number } = {},
): Promise<RabbitmqNode[]> {
  const site = await prepareSite(t, version);
  const nodes: RabbitmqNode[] = [];
  // Peer discovery lists only the first node and the joining node, since RabbitMQ spends half a minute looking for
  // listed peers that are not up yet.
  for (let number = 1; number <= size; number++) {
    const name = `rabbit${number}@localhost`;
    const discovery = number > 1 && {
      "cluster_formation.peer_discovery_backend": "classic_config",
      "cluster_formation.classic_config.nodes.1": nodes[0]!.name,
      "cluster_formation.classic_config.nodes.2": name,
    };
    const own = typeof settings === "function" ? await settings(join(site.home, name)) : settings;
    nodes.push(await startNode(t, site, name, { ...discovery, ...own }, extras));
  }
  return nodes;
}

function installation(version: number): Pick<Site, "root" | "bin"> {
  const variable = `RABBITMQ_${version}_BIN`;
  const chrooted = version === 4 && !process.env[variable];
  const root = chrooted ? (process.env.PEERS_ROOT ?? join(homedir(), ".cache/brokerscope-peers")) : "";
  const bin = process.env[variable] ?? DEBIAN_BIN;
  assert.ok(
    existsSync(join(root, bin, "rabbitmq-defaults")),
    `RabbitMQ ${version} is needed: name its folder in ${variable} (see tools/rig/rabbitmq.ts)`,
  );
  return { root, bin };
}

async function prepareSite(t: Scope, version: number): Promise<Site> {
  const { root, bin } = installation(version);
  const outside = mkdtempSync(join(root ? join(root, "tmp") : tmpdir(), "brokerscope-rabbitmq-"));
  // The removal is retried, since a child process of Erlang that is slow to exit may write the cookie file again.
  defer(t, () => eventually(() => rmSync(outside, { recursive: true, force: true })));
  const home = root ? join("/tmp", basename(outside)) : outside;
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    LANG: "C.UTF-8",
    ERL_EPMD_ADDRESS: "127.0.0.1",
    ERL_EPMD_PORT: String(await freePort()),
  };
  const command: Site["command"] = (program, args) => (root ? ["chroot", [root, program, ...args]] : [program, args]);
  // epmd is started here, since one that Erlang starts would keep running after the node stops.
  launch(t, ...command("epmd", []), { env });
  return { root, bin, home, env, command };
}

async function startNode(
  t: Scope,
  { root, bin, home, env: siteEnv, command }: Site,
  name: string,
  settings: Settings,
  { plugins = [], files = {} }: RabbitmqOptions,
): Promise<RabbitmqNode> {
  const directory = join(home, name);
  const outside = (file: string): string => join(root, directory, file);
  const [amqpPort, managementPort, metricsPort, distributionPort] = await Promise.all([
    freePort(),
    freePort(),
    freePort(),
    freePort(),
  ]);
  const config = {
    "listeners.tcp.1": `127.0.0.1:${amqpPort}`,
    "management.tcp.ip": "127.0.0.1",
    "management.tcp.port": managementPort,
    "prometheus.tcp.ip": "127.0.0.1",
    "prometheus.tcp.port": metricsPort,
    collect_statistics_interval: 1000,
    ...settings,
  };
  mkdirSync(outside(""));
  writeFileSync(outside("plugins"), `[${["rabbitmq_management", "rabbitmq_prometheus", ...plugins].join(",")}].\n`);
  for (const [file, content] of Object.entries({ ...files, "env.conf": "" })) writeFileSync(outside(file), content);
  writeFileSync(
    outside("rabbitmq.conf"),
    Object.entries(config)
      .map(([key, value]) => `${key} = ${value}\n`)
      .join(""),
  );
  const env = {
    ...siteEnv,
    ERL_CRASH_DUMP_SECONDS: "0",
    RABBITMQ_NODENAME: name,
    RABBITMQ_DIST_PORT: String(distributionPort),
    RABBITMQ_CONFIG_FILE: join(directory, "rabbitmq.conf"),
    RABBITMQ_CONF_ENV_FILE: join(directory, "env.conf"),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(directory, "plugins"),
    RABBITMQ_MNESIA_BASE: join(directory, "data"),
    RABBITMQ_LOG_BASE: join(directory, "log"),
    RABBITMQ_PID_FILE: join(directory, "pid"),
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: ERLANG_FLAGS,
    RABBITMQ_CTL_ERL_ARGS: ERLANG_FLAGS,
  };

  const logFile = outside(`log/${name}.log`);
  const starts = (): number =>
    existsSync(logFile) ? readFileSync(logFile, "utf8").split("Server startup complete").length - 1 : 0;
  async function start(): Promise<{ server: Launched; pid: number }> {
    const before = starts();
    // The start script remains Erlang's parent process, so both are put in a process group that can be killed as a
    // whole.
    const server = launch(t, ...command(join(bin, "rabbitmq-server"), []), { env, detached: true });
    killGroupAtEnd(t, server);
    await eventually(
      () => assert.ok(server.exitCode !== null || starts() > before, `${name} is slow to start`),
      START_TIMEOUT_MS,
    );
    assert.equal(server.exitCode, null, `${name} did not start: ${server.output.stdout}${server.output.stderr}`);
    return { server, pid: Number(readFileSync(outside("pid"), "utf8")) };
  }

  let current = await start();
  const managementUrl = `http://127.0.0.1:${managementPort}`;
  const tool = async (program: string, ...args: string[]): Promise<string> =>
    (await promisify(execFile)(...command(join(bin, program), args), { env })).stdout;
  return {
    name,
    get pid() {
      return current.pid;
    },
    metricsUrl: `http://127.0.0.1:${metricsPort}`,
    managementUrl,
    management: { url: managementUrl, username: "guest", password: "guest" },
    amqpUrl: `amqp://guest:guest@127.0.0.1:${amqpPort}`,
    amqpPort,
    logFile,
    settings: config,
    dataDir: outside(`data/${name}`),
    tool,
    ctl: (...args) => tool("rabbitmqctl", ...args),
    api: (method, path, body) => callApi(managementUrl + path, method, body),
    kill: (signal) => void process.kill(current.pid, signal),
    async restart() {
      if (existsSync(`/proc/${current.pid}`)) process.kill(current.pid, "SIGTERM");
      await eventually(() => assert.ok(hasEnded(current.server), `${name} is slow to stop`), START_TIMEOUT_MS);
      current = await start();
    },
  };
}

const running = new Set<Launched>();

const hasEnded = (server: Launched): boolean => server.exitCode !== null || server.signalCode !== null;

function killGroup(server: Launched): void {
  if (running.delete(server) && !hasEnded(server)) process.kill(-server.pid, "SIGKILL");
}

function killGroupAtEnd(t: Scope, server: Launched): void {
  running.add(server);
  defer(t, () => killGroup(server));
}

// The RabbitMQ nodes run in their own process groups, which Ctrl-C and the test runner's timeout do not reach, so those
// process groups are killed on exit.
process.once("exit", () => running.forEach(killGroup));
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

async function callApi(url: string, method: string, body: unknown): Promise<unknown> {
  const reply = await fetch(url, {
    method,
    headers: { authorization: `Basic ${btoa("guest:guest")}`, "content-type": "application/json" },
    body: body === undefined ? undefined : JSON.stringify(body),
  });
  const text = await reply.text();
  assert.ok(reply.ok, `${method} ${url} answered ${reply.status}: ${text}`);
  return text ? JSON.parse(text) : undefined;
}
