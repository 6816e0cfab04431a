/** What the broker runs on: an appliance's blades and disks, a software broker's volumes and latencies. */
import { nodeTables } from "./mapping/node.js";
import type { Poll } from "./poll.js";
import { report, type Thresholds } from "./report.js";
import { requests } from "./requests.js";
import { find, findAll, numberOf, wordOf, type Element } from "./xml.js";

/** The appliance keeps these thresholds with its SNMP traps, whose names the schema leaves open. */
const TRAPS: Readonly<Record<string, RegExp>> = {
  "disk-utilization": /disk.?util/i,
  "ingress-message-rate": /^\W*ingress.*rate/i,
  "egress-message-rate": /^\W*egress.*rate/i,
};

async function trapThresholds(poll: Poll): Promise<Thresholds> {
  const traps = findAll(await poll.askOn("appliance", requests.traps), "snmp-traps/traps/trap");
  return (name) => {
    const trap = traps.find((candidate) => TRAPS[name]?.test(wordOf(candidate, "trap-type") ?? ""));
    return {
      percent: name === "disk-utilization",
      set: numberOf(trap, "set-value"),
      clear: numberOf(trap, "clear-value"),
    };
  };
}

/** Each element at `path` that has the field `name`, with that field's text. */
function namedParts(from: Element | undefined, path: string, name: string): [Element, string][] {
  return findAll(from, path).flatMap((element): [Element, string][] => {
    const text = wordOf(element, name);
    return text === undefined ? [] : [[element, text]];
  });
}

export async function collectHardware(poll: Poll): Promise<void> {
  const { out } = poll;
  const hardware = await poll.askOn("appliance", requests.hardware);
  report(out, nodeTables.chassis, hardware);
  for (const [card, slot] of namedParts(hardware, "fabric/slot", "slot-number")) {
    report(out, nodeTables.blade, card, { slot, blade: wordOf(card, "card-type") ?? "" });
    for (const [path, port] of namedParts(card, "fibre-channel", "number"))
      report(out, nodeTables.diskPath, path, { slot, port });
    for (const [unit, lun] of namedParts(card, "external-disk-lun", "number"))
      report(out, nodeTables.lun, unit, { slot, lun });
  }
}

export async function collectDisks(poll: Poll): Promise<void> {
  const { out } = poll;
  const storage = await poll.askOn("software", requests.storage);
  for (const [volume, disk] of namedParts(storage, "storage-element", "name")) {
    report(out, nodeTables.volume, volume, { disk }, () => ({
      percent: true,
      set: numberOf(volume, "event-threshold"),
    }));
  }
  const disks = find(await poll.askOn("appliance", requests.disk), "disk-infos");
  if (!disks) return;
  const thresholds = await trapThresholds(poll);
  for (const [mount, disk] of namedParts(disks, "disk-info", "mounted-on"))
    report(out, nodeTables.fileSystem, mount, { disk }, thresholds);
  for (const [drive, disk] of namedParts(disks, "internal-disks/disk-info", "number"))
    report(out, nodeTables.internalDisk, drive, { disk });
  report(out, nodeTables.raid, find(disks, "internal-disks"));
}

export async function collectLatency(poll: Poll): Promise<void> {
  report(poll.out, nodeTables.latency, await poll.askOn("software", requests.health));
}

export async function collectMemory(poll: Poll): Promise<void> {
  const memory = await poll.ask(requests.memory);
  const pool = (path: string): Element | undefined =>
    findAll(memory, path).find((info) => wordOf(info, "type") === "Memory");
  report(poll.out, nodeTables.physicalMemory, pool("physical-memory/memory-info"));
  report(poll.out, nodeTables.subscriptionsMemory, pool("subscriptions-memory/memory-info"));
}

/** The use and the maximum of these limits are in different replies. */
export async function collectClientLimits(poll: Poll): Promise<void> {
  const totals = await poll.ask(requests.clientTotals);
  if (!totals) return;
  const system = await poll.ask(requests.system);
  const both = { ...totals, children: [...totals.children, ...(system?.children ?? [])] };
  report(poll.out, nodeTables.clientLimits, both, {}, await trapThresholds(poll));
}
