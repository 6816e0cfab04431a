/** Runs systemd and Docker for the deployment tests, in namespaces that the tests create themselves. */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { dirname, join } from "node:path";
import { defer, eventually, ROOT, temporaryDirectory } from "../../tools/rig/basics.js";
import { launch, program } from "../../tools/rig/programs.js";

/** The Debian unstable root of scripts/install-peers, and the Debian 12 root with systemd and RabbitMQ inside it. */
export function debianRoots() {
  const unstable = dirname(dirname(program("kube-apiserver")));
  return { unstable, debian12: join(unstable, "srv/debian12") };
}

/** Runs `work` with a scope like a test's context, and then the scope's clean-up functions. */
async function scoped(work) {
  const cleanups = [];
  try {
    return await work({ after: (cleanup) => cleanups.push(cleanup) });
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

/**
 * Runs the current test file again in a network namespace that has only loopback, so that its tests can use the default
 * ports and reach nothing but their own servers. `prepare` runs before that, while the registries can still be reached.
 * Both functions get the same temporary directory.
 */
export async function inOwnNetwork(prepare, defineTests) {
  if (process.env.PREPARED_DIRECTORY) {
    assert.deepEqual(networkInterfaces(), {}, "this is not a fresh network namespace");
    execFileSync(program("ip"), ["link", "set", "lo", "up"]);
    return defineTests(process.env.PREPARED_DIRECTORY);
  }
  await scoped(async (t) => {
    const directory = temporaryDirectory(t);
    await prepare(directory);
    // The child inherits the output through which the test runner reads results.
    const { status } = spawnSync(
      program("unshare"),
      ["--net", process.execPath, ...process.execArgv, process.argv[1]],
      {
        stdio: "inherit",
        env: { ...process.env, PREPARED_DIRECTORY: directory },
      },
    );
    process.exitCode = status ?? 1;
  });
}

/**
 * Runs a shell script as process 1 of new mount, pid, cgroup, host name and IPC namespaces, in a new cgroup. Everything
 * that it starts ends with the test.
 */
export function launchIsolated(t, script) {
  const hierarchy = /^\S+ (\S+) cgroup2 /m.exec(readFileSync("/proc/self/mounts", "utf8"))[1];
  const own = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))[1];
  const cgroup = join(hierarchy, own, `brokerscope-test-${process.pid}`);
  const remove = (directory) => {
    for (const entry of readdirSync(directory, { withFileTypes: true }))
      if (entry.isDirectory()) remove(join(directory, entry.name));
    rmdirSync(directory);
  };
  mkdirSync(cgroup);
  defer(t, () => eventually(() => remove(cgroup)));
  const unshare = "unshare --mount --pid --fork --kill-child --mount-proc --cgroup --uts --ipc";
  return launch(t, "sh", ["-c", `echo $$ >"$0/cgroup.procs" && exec ${unshare} sh -ec "$1"`, cgroup, script]);
}

export function childrenOf(pid) {
  const isChild = (name) => {
    try {
      return readFileSync(`/proc/${name}/status`, "utf8").includes(`\nPPid:\t${pid}\n`);
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isChild(name));
}

/** Shell commands that mount a writable copy of the root `lower` at `directory`/root. The original stays unchanged. */
export function mountCopy(lower, directory) {
  assert.ok(existsSync(join(lower, "usr/bin")), `${lower} is missing: run scripts/install-peers`);
  for (const name of ["root", "upper", "work"]) mkdirSync(join(directory, name));
  return `mount -t overlay -o lowerdir=${lower},upperdir=${directory}/upper,workdir=${directory}/work overlay ${directory}/root`;
}

/**
 * Returns `attempt(script)`, which runs a bash script and gives its status and output, and `sh(script)`, which also
 * asserts that the script succeeds and gives its standard output. `prefix` is the command that bash runs under.
 */
export function shell(t, prefix, options = {}) {
  const attempt = async (script) => {
    const [command, ...args] = [...prefix, "bash", "-eo", "pipefail", "-c", `sudo() { "$@"; }\n${script}`];
    const child = launch(t, command, args, options);
    return { status: await child.exited, ...child.output };
  };
  const sh = async (script) => {
    const { status, stdout, stderr } = await attempt(script);
    assert.equal(status, 0, `${script}\n${stdout}${stderr}`);
    return stdout.trim();
  };
  return { attempt, sh };
}

/** The first code block under a heading of a page in docs/install. */
export function manualBlock(page, heading, language = "sh") {
  const text = readFileSync(join(ROOT, "docs/install", page), "utf8");
  const section = text.split(/^##+ /m).find((each) => each.startsWith(`${heading}\n`));
  assert.ok(section, `${page} has no section ${heading}`);
  return new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "ms").exec(section)[1];
}

/** Returns a function that runs a subtest. Each depends on those before it, so after a failure the rest are skipped. */
export function stepsOf(t) {
  let hasFailed = false;
  return (name, work) =>
    t.test(name, { skip: hasFailed && "an earlier step failed" }, async (subtest) => {
      hasFailed = true;
      await work(subtest);
      hasFailed = false;
    });
}
