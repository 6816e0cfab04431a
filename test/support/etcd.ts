/** A throwaway etcd on free loopback ports. The programs are found on PATH, or through ETCD and ETCDCTL. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { eventually, temporaryDirectory } from "../../tools/rig/basics.js";
import { freePort, launch, program } from "../../tools/rig/programs.js";

/** The members of one cluster, each as `{ url, child, ctl(...args) }`. `ctl` resolves to what etcdctl printed. */
export async function startEtcd(t, { size = 1 } = {}) {
  const address = async () => `http://127.0.0.1:${await freePort()}`;
  const planned = await Promise.all(
    Array.from({ length: size }, async (_, index) => ({
      name: `member-${index + 1}`,
      url: await address(),
      peerUrl: await address(),
    })),
  );
  const members = planned.map(({ name, url, peerUrl }) => ({
    url,
    child: launch(t, program("etcd"), [
      `--name=${name}`,
      `--data-dir=${temporaryDirectory(t)}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=${planned.map((member) => `${member.name}=${member.peerUrl}`).join(",")}`,
      "--bcrypt-cost=4",
    ]),
    ctl: async (...args) => (await promisify(execFile)(program("etcdctl"), [`--endpoints=${url}`, ...args])).stdout,
  }));
  for (const { url, child } of members) {
    await eventually(async () => assert.ok((await fetch(`${url}/health`)).ok, child.output.stderr), 60_000);
  }
  return members;
}
