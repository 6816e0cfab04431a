/** Message VPNs: their clients' traffic, their share of the spool, and the rates of their endpoints. */
import { trafficTables } from "./mapping/traffic.js";
import type { Poll } from "./poll.js";
import { report, reportValues, thresholdsIn, valuesOf, type Thresholds } from "./report.js";
import { spoolRates, vpns, vpnSpools, vpnSpoolStats } from "./requests.js";
import { find, findAll, textOf, type Element } from "./xml.js";

const VPN = { objects: "vpn", vpn: "name", name: "name" };
const VPN_SPOOL = { ...VPN, objects: "message-vpn/vpn" };

export async function collectVpns(poll: Poll): Promise<void> {
  const { vpn: table } = trafficTables;
  const thresholds = new Map<string, Thresholds>();
  await poll.objects(vpns("detail"), VPN, (element, vhost) => thresholds.set(vhost, thresholdsIn(table, element)));
  await poll.objects(vpns("stats"), VPN, (element, vhost) =>
    report(poll.out, table, element, { vhost }, thresholds.get(vhost)),
  );
}

export async function collectVpnSpools(poll: Poll): Promise<void> {
  await poll.objects(vpnSpools, VPN_SPOOL, (element, vhost) =>
    report(poll.out, trafficTables.vpnSpool, element, { vhost }),
  );
}

/** A reply has room for the counters of one VPN only. */
export async function collectVpnSpoolStats(poll: Poll): Promise<void> {
  const names: string[] = [];
  await poll.objects(vpnSpools, VPN_SPOOL, (_, vhost) => names.push(vhost));
  for (const vhost of names)
    report(poll.out, trafficTables.vpnSpoolStats, await poll.ask(vpnSpoolStats(vhost)), { vhost });
}

/** The schema has two shapes: a list of VPNs with a grand total, or each VPN's name followed by its endpoints and total. */
function ratesByVpn(content: Element): [vpn: string | undefined, rates: Element][] {
  const found = findAll(content, "message-spool-rates/message-vpn-spool-rates").map(
    (rates): [string | undefined, Element] => [textOf(rates, "msg-vpn-name"), rates],
  );
  let vpn: string | undefined;
  for (const child of findAll(content, "message-vpn/*")) {
    if (child.name === "vpn-name") vpn = textOf({ ...content, children: [child] }, "vpn-name");
    else if (child.name === "total-message-spool-rates") found.push([vpn, child]);
  }
  return found;
}

export async function collectEndpointRates(poll: Poll): Promise<void> {
  const { out } = poll;
  const { vpnEndpointRates, allEndpointRates } = trafficTables;
  const byVpn = new Map<string, (number | undefined)[]>();
  const grandTotals: (Element | undefined)[] = [];
  const page = (content: Element): void => {
    grandTotals.push(find(content, "message-spool-rates/total-message-vpn-spool-rates"));
    for (const [vpn, rates] of ratesByVpn(content)) {
      if (vpn === undefined) out.skipped++;
      else byVpn.set(vpn, valuesOf(vpnEndpointRates, rates));
    }
  };
  const whole = await poll.pages(spoolRates, { page }, true);
  for (const [vhost, values] of byVpn) if (poll.wants(vhost)) reportValues(out, vpnEndpointRates, values, { vhost });
  if (!whole) return;
  // Whether the total on one of several pages covers them all is not documented, so the VPNs are added up instead.
  if (grandTotals.length === 1 && grandTotals[0]) return report(out, allEndpointRates, grandTotals[0]);
  for (const values of byVpn.values()) {
    allEndpointRates.rows.forEach(({ metric, labels }, index) => out.sum(metric, values[index], labels));
  }
}
