import { isLocal, isLoopback } from "../model/address.js";
import { shownAddress } from "../runtime/listener/listen.js";
import type { Fault } from "../schema/faults.js";
import type { ReceiverConfig, ReceiverKind } from "./receiver.js";

/** Checks the receivers against the rest of a configuration. `destinations` are the urls that the exporters send to. */
export function receiverFaults(
  receivers: readonly (ReceiverConfig | undefined)[],
  kinds: readonly ReceiverKind[],
  server: { readonly token?: unknown } | undefined,
  destinations: readonly URL[],
): Fault[] {
  const faults: Fault[] = [];
  const taken = new Map<string, number>();
  receivers.forEach((receiver, index) => {
    if (!receiver) return;
    const refuse = (key: string, message: string): void =>
      void faults.push({ path: ["receivers", index, key], message });
    const claim = (key: string, what: string): void => {
      if (taken.has(what)) refuse(key, `receivers[${taken.get(what)}] has the ${what} already`);
      else taken.set(what, index);
    };
    if (receiver.name !== undefined) claim("name", `name ${receiver.name}`);
    for (const [key, address] of Object.entries(
      kinds.find(({ type }) => type === receiver.type)!.addresses(receiver),
    )) {
      const { host, port } = address;
      if (port !== 0) claim(key, `address ${shownAddress(address)}`);
      if (server && !isLoopback(host) && !receiver.token && !server.token) {
        refuse(key, "would take metrics from anyone, since it is not on loopback: set its token, or server.token");
      }
      const own = new URL(`http://${shownAddress(address)}`);
      const isOwn = ({ hostname }: URL): boolean =>
        hostname === own.hostname ||
        (isLocal(`http://${hostname}`) && isLocal(own) && !(/^127/.test(hostname) && /^127/.test(host)));
      if (destinations.some((url) => url.port === String(port) && isOwn(url))) {
        refuse(key, "an exporter sends to this address, so every point would go round for ever: move one of them");
      }
    }
  });
  return faults;
}
