/** Supplies the Node.js runtime that is bundled in the .deb, the .rpm and the tarball. */
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { ROOT } from "../rig/basics.js";
import { run } from "./run.js";

/**
 * The major version of Node.js in the packages. A test checks that the Dockerfile and the release workflow use the same
 * version.
 */
export const NODE_MAJOR = 24;
/** The Debian suite whose `nodejs` package has the major version NODE_MAJOR. */
const DEBIAN_SUITE = "unstable";

/** An entry of the CycloneDX bill of materials. */
export interface Component {
  type: "platform" | "library";
  name: string;
  version: string;
  purl: string;
}

/**
 * Copies a Node.js runtime to `folder`, with its command at bin/node, and returns its components for the bill of
 * materials. If BROKERSCOPE_NODE_DIR names an unpacked build from nodejs.org, that build is used. Otherwise Debian's
 * build is downloaded.
 */
export function addNode(folder: string): Component[] {
  const official = process.env.BROKERSCOPE_NODE_DIR;
  let libraries: Component[] = [];
  if (official) {
    for (const file of ["bin/node", "LICENSE"]) cpSync(join(official, file), join(folder, file), { dereference: true });
  } else {
    const debian = debianNode();
    cpSync(join(debian, "node"), folder, { recursive: true });
    libraries = JSON.parse(readFileSync(join(debian, "components.json"), "utf8")) as Component[];
  }
  const version = run(join(folder, "bin/node"), "--version").trim().slice(1);
  if (!official && !version.startsWith(`${NODE_MAJOR}.`))
    throw new Error(
      `Debian ${DEBIAN_SUITE} has Node.js ${version}. Set BROKERSCOPE_NODE_DIR to a build of Node.js ${NODE_MAJOR}.`,
    );
  return [{ type: "platform", name: "node", version, purl: `pkg:generic/node@${version}` }, ...libraries];
}

/**
 * Returns a folder with a copy of Debian's Node.js that runs from any path. The copy is cached until node_modules is
 * installed again.
 */
function debianNode(): string {
  const cache = join(ROOT, "node_modules/.cache", `debian-node-${NODE_MAJOR}`);
  if (existsSync(cache)) return cache;
  const work = `${cache}.${process.pid}`;
  const [apt, root] = [join(work, "apt"), join(work, "root")];
  const debs = downloadDebs(apt);
  for (const deb of debs) run("dpkg-deb", "--extract", deb, root);
  relocate(root, join(work, "node"));
  const components = debs.map((deb): Component => {
    const [name, version] = run("dpkg-deb", "--show", deb).trim().split("\t") as [string, string];
    return { type: "library", name, version, purl: `pkg:deb/debian/${name}@${encodeURIComponent(version)}` };
  });
  writeFileSync(join(work, "components.json"), JSON.stringify(components));
  for (const used of [apt, root]) rmSync(used, { recursive: true });
  try {
    renameSync(work, cache);
  } catch (error) {
    // Another process, such as a test that runs at the same time, has filled the cache meanwhile.
    if (!existsSync(cache)) throw error;
    rmSync(work, { recursive: true });
  }
  return cache;
}

/** Downloads Debian's `nodejs` and everything it depends on. apt keeps its state in `state`, so this needs no root. */
function downloadDebs(state: string): string[] {
  for (const name of ["lists/partial", "archives/partial"]) mkdirSync(join(state, name), { recursive: true });
  writeFileSync(join(state, "status"), "");
  const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
  writeFileSync(
    join(state, "sources.list"),
    `deb [signed-by=${keyring}] http://deb.debian.org/debian ${DEBIAN_SUITE} main\n`,
  );
  const options = Object.entries({
    "Dir::State": state,
    "Dir::State::status": join(state, "status"),
    "Dir::Cache": state,
    "Dir::Etc::SourceList": join(state, "sources.list"),
    "Dir::Etc::SourceParts": "-",
    "Acquire::Languages": "none",
  }).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
  run("apt-get", ...options, "update", "--error-on=any");
  run("apt-get", ...options, "install", "--yes", "--download-only", "--no-install-recommends", "nodejs");
  const archives = join(state, "archives");
  return readdirSync(archives).flatMap((name) => (name.endsWith(".deb") ? join(archives, name) : []));
}

/** Debian's Node.js reads three built-in modules from this folder when it starts, and aborts if one is missing. */
const BUILTINS_FOLDER = "/usr/share/nodejs/";
/**
 * The path that is patched into libnode in place of BUILTINS_FOLDER, so it must have the same length. The script
 * bin/node opens the bundled modules' folder as file descriptor 9.
 */
const RELOCATED_BUILTINS_FOLDER = "/proc/self/fd/9///";
/** These libraries are empty since glibc 2.34, but prebuilt addons such as snappy's still link to them. */
const ADDON_LIBRARIES = ["libpthread.so.0", "libdl.so.2", "librt.so.1"];

const NODE_SCRIPT = `#!/bin/sh
# Runs Debian's build of Node.js on the C library and the other libraries in ../lib, whatever the host's versions are.
home=\${0%/bin/*}
# The build looks for certificate authorities in Debian's place. Red Hat keeps them elsewhere.
[ -d /usr/lib/ssl ] || export SSL_CERT_FILE="\${SSL_CERT_FILE:-/etc/pki/tls/certs/ca-bundle.crt}"
exec "$home/lib/node" --library-path "$home/lib" "$home/lib/node.bin" "$@" 9<"$home/builtins"
`;

/**
 * Copies Node.js from the unpacked Debian packages under `root` to `folder`. Debian's build needs a newer C library
 * than most hosts have, so the copy includes that library and its dynamic loader. The loader is named `node`, so that
 * `ps` shows that name for the process.
 */
function relocate(root: string, folder: string): void {
  const copy = (from: string, to: string): void => cpSync(realpathSync(from), join(folder, to));
  const libraries = join(
    root,
    "usr/lib",
    readdirSync(join(root, "usr/lib")).find((name) => name.endsWith("-linux-gnu"))!,
  );
  const loader = join(
    libraries,
    readdirSync(libraries).find((name) => name.startsWith("ld-linux"))!,
  );
  const executable = join(root, "usr/bin/node");
  copy(loader, "lib/node");
  copy(executable, "lib/node.bin");
  const linked = [...run(loader, "--library-path", libraries, "--list", executable).matchAll(/^\t(lib\S+) => /gm)];
  for (const name of [...linked.map(([, name]) => name!), ...ADDON_LIBRARIES])
    copy(join(libraries, name), join("lib", name));

  const libnode = join(folder, "lib", basename(linked.find(([, name]) => name!.startsWith("libnode"))![1]!));
  const builtinPath = new RegExp(`\0${BUILTINS_FOLDER}([\\w/-]+\\.js)(?=\0)`, "g");
  const relocated = readFileSync(libnode, "latin1").replace(builtinPath, (_, builtin: string) => {
    copy(join(root, BUILTINS_FOLDER, builtin), join("builtins", builtin));
    return `\0${RELOCATED_BUILTINS_FOLDER}${builtin}`;
  });
  writeFileSync(libnode, relocated, "latin1");

  const docs = join(root, "usr/share/doc");
  for (const name of readdirSync(docs))
    if (existsSync(join(docs, name, "copyright"))) copy(join(docs, name, "copyright"), join("licenses", name));
  mkdirSync(join(folder, "bin"));
  writeFileSync(join(folder, "bin/node"), NODE_SCRIPT, { mode: 0o755 });
}
