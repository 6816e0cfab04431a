import { broker } from "../../../catalog/broker.js";
import type { Poll } from "../semp/poll.js";
import { bridges, requests } from "../semp/requests.js";
import { find, findAll, textOf, wordOf, type Element } from "../xml/element.js";

/** The broker prints a certificate as OpenSSL does, with the day padded by a space. */
const NOT_AFTER = /Not After {0,4}: {0,4}([A-Z][a-z]{2} {1,2}\d\d? \d\d:\d\d:\d\d \d{4} GMT)/;

/** The earliest expiry time among the certificates of a chain. */
function expiryMs(holder: Element | undefined): number | undefined {
  const chain = find(holder, "certificate-chain");
  const earliest = [chain, ...findAll(chain, "chained-certificate")]
    .map((certificate) => Date.parse(NOT_AFTER.exec(textOf(certificate, "certificate-content") ?? "")?.[1] ?? ""))
    .reduce((soonest, ms) => (ms < soonest ? ms : soonest), Infinity);
  return earliest === Infinity ? undefined : earliest;
}

export async function collectCertificates(poll: Poll): Promise<void> {
  const add = (holder: Element | undefined, listener: string): boolean => {
    const endMs = expiryMs(holder);
    if (endMs === undefined) return false;
    poll.out.add(broker.certificateRemaining, Math.floor((endMs - poll.session.clock.now()) / 1000), { listener });
    return true;
  };
  const ssl = await poll.ask(requests.certificate);
  if (ssl && !add(find(ssl, "server-certificate"), "server")) poll.unused(requests.certificate);
  if (!poll.node.ownsSpool) return;
  await poll.objects(
    bridges("client-certificate"),
    (bridge, { vhost, name }) =>
      wordOf(bridge, "admin-state") !== "Disabled" &&
      add(find(bridge, "client-certificate"), `bridge/${vhost}/${name}`),
  );
}
