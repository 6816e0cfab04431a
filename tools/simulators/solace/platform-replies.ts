/** Synthetic replies about interfaces, sensors, alarms and certificates, built to the SEMP v1 schemas of version 9.9. */
import type { State } from "./state.js";
import { each, type Xml } from "./xml.js";

export function interfaces({ platform, hardware }: State): Xml {
  const common = (name: string, up: boolean): Xml => ({
    "phy-interface": name,
    "mac-address": "00:00:5e:00:53:01",
    enabled: "yes",
    "oper-status": up ? "Up" : "Down",
    "last-fail-reason": "",
    stats: { "rx-pkts": 10, "rx-bytes": 1000, "tx-pkts": 20, "tx-bytes": 3000 },
  });
  if (platform === "software") return { interfaces: { interface: common("intf0", true) } };
  const member = [1, 2].map((instance) => ({ "interface-id": `1/6/${instance}`, fabric: 1, slot: 6, instance }));
  const lag = {
    "configured-members": { member },
    ...each("available-members operational-members", { member: member.slice(0, hardware.members) }),
    "primary-member": {},
    errors: each("fragmented-ip-packets-dropped"),
  };
  const unused = { ...common("eth2", false), enabled: "no", eth: { "link-detected": "no" } };
  return { interfaces: { interface: [{ ...common("1/6/lag1", hardware.members > 0), mode: "LACP", lag }, unused] } };
}

export function alarms({ hardware }: State): Xml {
  return {
    alarms: { alarm: hardware.alarms.map((message) => ({ source: "Chassis", "slot-number": "1/3", message })) },
  };
}

export function environment({ hardware: { fan } }: State): Xml {
  const sensor = (type: string, name: string, value: number, unit: string, status: string): Xml => ({
    type,
    name,
    value,
    unit,
    status,
  });
  const onBoard = [
    sensor("Fan speed", "Chassis Fan 1", 7200, "RPM", fan),
    sensor("Voltage", "BB +12V", 12.1, "volts", "OK"),
    sensor("Temperature", "CPU1 Therm Margin", -60, "deg. C", ""),
  ];
  const onBlade = sensor("Temperature", "NPU Core Temp", 45, "deg. C", "OK");
  return {
    mainboard: { sensors: { sensor: onBoard } },
    slots: { slot: { "slot-number": "1/6", "card-type": "Network Acceleration Blade", sensors: { sensor: onBlade } } },
  };
}

export function clock(): Xml {
  return {
    detail: { protocol: "NTP", "admin-state": true, "ntp-server-address": "192.0.2.123", "ntp-server-reachable": true },
  };
}

/** A certificate and its chain, of which only the dates are printed. */
export function certificate(endsMs: readonly number[]): Xml {
  const [own, ...chain] = endsMs.map((ms) => {
    const [, day, month, year, time] = new Date(ms).toUTCString().split(" ");
    return `Validity\n    Not Before: Jan  1 00:00:00 2020 GMT\n    Not After : ${month} ${day!.replace(/^0/, " ")} ${time} ${year} GMT\n`;
  });
  const chained = chain.map((content, index) => ({ "chain-depth": index + 1, "certificate-content": content }));
  return own ? { "certificate-chain": { "certificate-content": own, "chained-certificate": chained } } : {};
}
