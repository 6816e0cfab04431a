/** Message VPNs: their clients' traffic, their share of the spool, and the rates of their endpoints. */
import { explain } from "../../../catalog/reasons.js";
import { solace, solaceInputs } from "../../../catalog/solace.js";
import { report, reportValues } from "../mapping/report.js";
import { trafficTables } from "../mapping/traffic.js";
import { thresholdsIn, valuesOf, type Thresholds, type Values } from "../mapping/values.js";
import type { Poll } from "../semp/poll.js";
import { listings, spoolRates, vpns, vpnSpoolStats } from "../semp/requests.js";
import { find, findAll, textOf, wordOf, type Element } from "../xml/element.js";

export async function collectVpns(poll: Poll): Promise<void> {
  const { out, node } = poll;
  const { vpn: table } = trafficTables;
  const thresholds = new Map<string, Thresholds>();
  await poll.objects(vpns("detail"), (element, { vhost }) => {
    thresholds.set(vhost, thresholdsIn(table, element));
    const [status, reason] = [wordOf(element, "local-status"), wordOf(element, "down-reason")];
    // A VPN is not reported as down on a standby node or at the standby site of a replicated pair, where it is not
    // meant to serve clients.
    const isStandbySite = /standby/i.test(`${status} ${reason}`);
    if (isStandbySite) out.add(solaceInputs.vpnStandby, 1, { vhost });
    const standsBy = node.role === "standby" || isStandbySite;
    const off = wordOf(element, "enabled") === "false" || wordOf(element, "locally-configured") === "false";
    if (status === undefined || standsBy || off) return;
    const up = /^up$/i.test(status);
    out.add(solace.vpnUp, Number(up), { vhost });
    if (!up) explain(out, solace.vpnUp, reason ?? status, { vhost });
  });
  await poll.objects(vpns("stats"), (element, { vhost }) =>
    report(out, table, element, { vhost }, thresholds.get(vhost)),
  );
}

export async function collectVpnSpools(poll: Poll): Promise<void> {
  await poll.objects(listings.vpnSpools, (element, { vhost }) =>
    report(poll.out, trafficTables.vpnSpool, element, { vhost }),
  );
}

/** The broker gives spool counters for only one VPN in a reply, so each VPN takes a request. */
export async function collectVpnSpoolStats(poll: Poll): Promise<void> {
  const names: string[] = [];
  await poll.objects(listings.vpnSpools, (_, { vhost }) => names.push(vhost));
  for (const vhost of names)
    report(poll.out, trafficTables.vpnSpoolStats, await poll.ask(vpnSpoolStats(vhost), vhost), { vhost });
}

/**
 * Finds each VPN's rates in a reply. SEMP's schema allows two forms: a list of VPNs with a grand total, or each VPN's
 * name followed by its endpoints and its total.
 */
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
  const byVpn = new Map<string, Values>();
  const grandTotals: (Element | undefined)[] = [];
  const page = (content: Element): void => {
    grandTotals.push(find(content, "message-spool-rates/total-message-vpn-spool-rates"));
    for (const [vpn, rates] of ratesByVpn(content)) {
      if (vpn === undefined) out.skipped++;
      else byVpn.set(vpn, valuesOf(vpnEndpointRates, rates));
    }
  };
  const { names, all } = poll.vpns(true);
  let whole = all;
  for (const vpn of names) whole = (await poll.pages(spoolRates(vpn), page, vpn === "*" ? undefined : vpn)) && whole;
  for (const [vhost, values] of byVpn) if (poll.wants(vhost)) reportValues(out, vpnEndpointRates, values, { vhost });
  if (!whole) return;
  // Solace does not document whether the total on one page covers all pages, so with several pages the VPNs are added
  // up instead.
  if (grandTotals.length === 1 && grandTotals[0]) return report(out, allEndpointRates, grandTotals[0]);
  for (const values of byVpn.values()) {
    allEndpointRates.fields.forEach(({ metric, labels }, index) => {
      if (!Number.isNaN(values[index])) out.sum(metric, values[index], labels);
    });
  }
}
