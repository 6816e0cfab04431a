/** Checks that only Solace has: its spool, its redundancy and its hardware. */
import { solace } from "../../catalog/solace.js";
import type { Check } from "../check.js";
import { above, below } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { firstOf, health, level } from "../readings.js";
import { meshChecks } from "./solace-mesh.js";

const spool = health({ spool: solace.spoolUp, datapath: solace.spoolDatapathUp });
const redundancy = health(
  {
    redundancy: solace.redundancyUp,
    mate_link: solace.mateLinkUp,
    config_sync: solace.configSyncUp,
    spool_sync: solace.spoolSynchronized,
  },
  { spool_sync: solace.redundancyEnabled },
);
const hardware = health(
  {
    blade: solace.bladeUp,
    blade_flash: solace.bladeFlashReady,
    blade_power: solace.bladePowerUp,
    disk_path: solace.diskPathUp,
    disk_array: solace.lunReady,
    blade_mate_link: solace.bladeMateLinkUp,
    internal_disk: solace.diskUp,
    raid: solace.raidRedundant,
    power_supply: solace.powerRedundant,
    power_module: solace.powerModuleUp,
    sensor: solace.sensorUp,
  },
  { disk_path: solace.spoolOnDiskArray, blade_mate_link: solace.redundancyEnabled },
);
const interfaces = firstOf(
  level(solace.interfaceComplete, { by: ["port"] }),
  level(solace.interfaceUp, { by: ["port"] }),
);

const state = { kinds: ["solace"], forMs: MINUTE, atOnce: true, unit: "count" } as const;

export const solaceChecks: readonly Check[] = [
  {
    ...state,
    name: "SpoolDown",
    exceptRoles: ["monitor"],
    severity: "critical",
    condition: () => below(spool, 1, solace.spoolState),
    when: "the spool is turned on but is neither active nor standby, or its datapath is down",
    summary: "Guaranteed messaging is down ({part})",
    advice: "Guaranteed messages are refused. `show message-spool detail` and the event log give the cause.",
    needs: "the spool's details",
  },
  {
    ...state,
    name: "RedundancyDown",
    clusterWide: true,
    exceptRoles: ["standalone"],
    severity: "warning",
    forMs: 2 * MINUTE,
    condition: () => below(redundancy, 1),
    when: "redundancy, the mate link, config-sync or the spool's synchronization is down",
    summary: "Failover is at risk: {part} is down",
    advice: "The mate may be unable to take over. Run `show redundancy detail` and `show config-sync` on both nodes.",
    needs: "the redundancy status",
  },
  {
    ...state,
    name: "HardwareFault",
    optional: true,
    severity: "warning",
    condition: () => below(hardware, 1),
    when: "a blade, a disk, the RAID, a power supply or a path to the disk array is down, or a sensor is out of bounds",
    summary: "Hardware is down: {part}",
    advice: "`show hardware details`, `show disk detail` and `show environment` name the part.",
    needs: "an appliance",
  },
  {
    ...state,
    name: "ApplianceAlarm",
    optional: true,
    severity: "warning",
    explainedBy: solace.alarms,
    condition: () => above(level(solace.alarms), 0),
    when: "the appliance has raised an alarm",
    summary: "The appliance has raised alarms ({value})",
    advice: "`show alarm` lists them. Most call for Solace's support.",
    needs: "an appliance",
  },
  {
    ...state,
    name: "InterfaceDown",
    optional: true,
    severity: "warning",
    condition: () => below(interfaces, 1),
    when: "a network interface is turned on and down, or its link aggregation lacks a member",
    summary: "Interface {port} is down or lacks a member",
    advice:
      "Check its cables and the switch. `show interface` gives the last failure. Shut down one that is not in use.",
    needs: "global access",
  },
  ...meshChecks,
];
