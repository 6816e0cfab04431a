/** Collects an appliance's hardware and disks, and a software broker's volumes and latencies. */
import { explain } from "../../../catalog/reasons.js";
import { solace } from "../../../catalog/solace.js";
import { nodeTables } from "../mapping/node.js";
import { report } from "../mapping/report.js";
import type { Thresholds } from "../mapping/values.js";
import type { Poll } from "../semp/poll.js";
import { requests } from "../semp/requests.js";
import { find, findAll, numberOf, wordOf, type Element } from "../xml/element.js";

/**
 * An appliance keeps these thresholds in its SNMP trap settings. The schema does not fix the traps' names, so they are
 * matched by pattern.
 */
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
  const supplies = /^(\d)\+(\d)$/.exec(wordOf(hardware, "power-redundancy/power-redundancy-config") ?? "");
  const working = numberOf(hardware, "power-redundancy/operational-power-supplies") ?? 0;
  if (supplies) out.add(solace.powerRedundant, Number(working >= Number(supplies[1]) + Number(supplies[2])));
  for (const [module, slot] of namedParts(
    hardware,
    "power-redundancy/power-modules/power-module",
    "power-module-number",
  ))
    report(out, nodeTables.powerModule, module, { slot });
  for (const [card, slot] of namedParts(hardware, "fabric/slot", "slot-number")) {
    report(out, nodeTables.blade, card, { slot, blade: wordOf(card, "card-type") ?? "" });
    for (const [path, port] of namedParts(card, "fibre-channel", "number"))
      report(out, nodeTables.diskPath, path, { slot, port });
    for (const [unit, lun] of namedParts(card, "external-disk-lun", "number"))
      report(out, nodeTables.lun, unit, { slot, lun });
  }
}

export async function collectAlarms(poll: Poll): Promise<void> {
  const reply = await poll.askOn("appliance", requests.alarms);
  if (!reply) return;
  const alarms = findAll(reply, "alarms/alarm").map((alarm) =>
    ["source", "slot-number", "message"].flatMap((field) => wordOf(alarm, field) ?? []).join(" "),
  );
  poll.out.add(solace.alarms, alarms.length);
  explain(poll.out, solace.alarms, alarms.join("; "));
}

export async function collectEnvironment(poll: Poll): Promise<void> {
  const environment = await poll.askOn("appliance", requests.environment);
  const boards = namedParts(environment, "slots/slot", "slot-number");
  for (const [board, slot] of [[find(environment, "mainboard"), "mainboard"] as const, ...boards]) {
    for (const [sensor, subject] of namedParts(board, "sensors/sensor", "name"))
      report(poll.out, nodeTables.sensor, sensor, { slot, subject });
  }
  report(poll.out, nodeTables.clock, find(await poll.askOn("appliance", requests.clock), "detail"));
}

export async function collectInterfaces(poll: Poll): Promise<void> {
  const { out } = poll;
  const reply = await poll.ask(requests.interfaces);
  for (const [element, port] of namedParts(reply, "interfaces/interface", "phy-interface")) {
    report(out, nodeTables.networkInterface, element, { port });
    if (!find(element, "lag") || /^no$/i.test(wordOf(element, "enabled") ?? "")) continue;
    const members = (state: string): number => findAll(element, `lag/${state}-members/member`).length;
    for (const state of ["configured", "available", "operational"])
      out.add(solace.interfaceMembers, members(state), { port, state });
    // In active-backup mode one member carries the traffic, and the others only have to be ready.
    const working = members(/backup/i.test(wordOf(element, "mode") ?? "") ? "available" : "operational");
    const up = /^up$/i.test(wordOf(element, "oper-status") ?? "");
    out.add(solace.interfaceComplete, Number(up && working >= members("configured")), { port });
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

/** Reports the node's limits on clients. The current use and the maximum come from different replies. */
export async function collectClientLimits(poll: Poll): Promise<void> {
  const totals = await poll.ask(requests.clientTotals);
  if (!totals) return;
  const system = await poll.ask(requests.system);
  const both = { ...totals, children: [...totals.children, ...(system?.children ?? [])] };
  report(poll.out, nodeTables.clientLimits, both, {}, await trapThresholds(poll));
}
