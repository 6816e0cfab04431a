/**
 * Packs the folder that holds the built gateway and its Node.js as a .deb, an .rpm or a .tar.gz, for the build
 * machine's processor architecture.
 */
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { ROOT } from "../rig/basics.js";
import { write } from "./folder.js";
import { run } from "./run.js";

/** Packs `folder` into the directory `out`, and returns the package's path. */
type Format = (folder: string, out: string, version: string) => string;

const SUMMARY = "Metrics gateway for LavinMQ, RabbitMQ and Solace";
const DESCRIPTION = "Exports the metrics of message brokers and their hosts, and raises alerts.";
const { deb: DEB_ARCH, rpm: RPM_ARCH } =
  process.arch === "arm64" ? { deb: "arm64", rpm: "aarch64" } : { deb: "amd64", rpm: "x86_64" };

/**
 * Returns an install or removal script for the package manager, with the shared functions of deploy/packages/common.sh
 * put in front of it.
 */
function script(name: string): string {
  const read = (file: string): string => readFileSync(join(ROOT, "deploy/packages", file), "utf8");
  return `${read("common.sh")}\n${read(`${name}.sh`)}`;
}

/**
 * Lays out the package's files in a temporary directory as they will be installed. Calls `pack` with that directory,
 * and with the paths of the installed files that are outside /opt.
 */
function withInstalledTree(folder: string, zshDirectory: string, pack: (root: string, paths: string[]) => void): void {
  const work = mkdtempSync(join(tmpdir(), "brokerscope-package-"));
  const root = join(work, "root");
  const copies = {
    "/usr/lib/systemd/system/brokerscope.service": "share/brokerscope.service",
    "/usr/share/man/man1/brokerscope.1.gz": "share/man/man1/brokerscope.1.gz",
    "/usr/share/bash-completion/completions/brokerscope": "share/brokerscope.bash",
    [`/usr/share/zsh/${zshDirectory}/_brokerscope`]: "share/brokerscope.zsh",
    "/usr/share/doc/brokerscope/copyright": "LICENSE",
  };
  try {
    cpSync(folder, join(root, "opt/brokerscope"), { recursive: true });
    for (const [path, source] of Object.entries(copies)) cpSync(join(folder, source), join(root, path));
    for (const directory of ["etc/brokerscope", "usr/bin"]) mkdirSync(join(root, directory), { recursive: true });
    symlinkSync("/opt/brokerscope/bin/brokerscope", join(root, "usr/bin/brokerscope"));
    run("chmod", "-R", "u=rwX,go=rX", root);
    pack(root, [...Object.keys(copies), "/usr/bin/brokerscope"]);
  } finally {
    rmSync(work, { recursive: true });
  }
}

const deb: Format = (folder, out, version) => {
  const file = join(out, `brokerscope_${version}_${DEB_ARCH}.deb`);
  withInstalledTree(folder, "vendor-completions", (root) => {
    const control = {
      Package: "brokerscope",
      Version: version,
      Architecture: DEB_ARCH,
      Section: "admin",
      Priority: "optional",
      Maintainer: "The Brokerscope project",
      "Installed-Size": parseInt(run("du", "-sk", root)),
      Depends: "ca-certificates, passwd, libc6 (>= 2.28), libstdc++6",
      Description: `${SUMMARY}\n ${DESCRIPTION}`,
    };
    write(
      join(root, "DEBIAN/control"),
      Object.entries(control)
        .map(([key, value]) => `${key}: ${value}\n`)
        .join(""),
    );
    for (const name of ["postinst", "prerm", "postrm"])
      write(join(root, "DEBIAN", name), `#!/bin/sh\nset -e\n${script(`deb-${name}`)}`, 0o755);
    run("chmod", "755", join(root, "DEBIAN"));
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, file);
  });
  return file;
};

const rpm: Format = (folder, out, version) => {
  const name = `brokerscope-${version}-1.${RPM_ARCH}.rpm`;
  withInstalledTree(folder, "site-functions", (root, paths) => {
    const section = (title: string): string => `%${title}\n${script(`rpm-${title}`).replaceAll("%", "%%")}`;
    const spec = `Name: brokerscope
Version: ${version}
Release: 1
Summary: ${SUMMARY}
License: Apache-2.0
AutoReqProv: no
Requires: ca-certificates, /usr/sbin/useradd, glibc >= 2.28, libstdc++
%description
${DESCRIPTION}
%files
%defattr(-,root,root,-)
%dir /etc/brokerscope
/opt/brokerscope
${paths.join("\n")}
${section("post")}
${section("preun")}`;
    const specFile = join(dirname(root), "brokerscope.spec");
    write(specFile, spec);
    const macros = {
      _topdir: dirname(root),
      _rpmdir: out,
      _rpmfilename: name,
      _binary_payload: "w6.gzdio",
      _build_id_links: "none",
    };
    const defines = Object.entries(macros).flatMap(([macro, value]) => ["--define", `${macro} ${value}`]);
    run("rpmbuild", "-bb", "--quiet", "--buildroot", root, ...defines, specFile);
  });
  return join(out, name);
};

const tar: Format = (folder, out, version) => {
  const file = join(out, `brokerscope-${version}-linux-${DEB_ARCH}.tar.gz`);
  run(
    "tar",
    "--create",
    "--gzip",
    "--owner=0",
    "--group=0",
    "--mode=u=rwX,go=rX",
    "--file",
    file,
    "--directory",
    dirname(folder),
    basename(folder),
  );
  return file;
};

export const formats: Readonly<Record<string, Format>> = { deb, tar, rpm };
