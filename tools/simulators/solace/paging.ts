import type { SempRequest, Xml } from "./xml.js";

export interface Paged {
  reply: Xml;
  cookie?: Xml;
}

const HERE = "here";
/**
 * The elements that a paging cookie adds to a request, keyed by an element of that request. `HERE` is replaced by the
 * position of the next object.
 */
const FOLLOWING: Record<string, Record<string, string | number>> = {
  "rdp-name": { following: "", "following-rdp-name": HERE, "following-vpn-name": "-" },
  "rest-consumer": { following: "", "following-consumer": HERE, "following-rdp": "-", "following-vpn": "-" },
  mqtt: { following: "", "following-client-id": HERE, "following-vpn-name": "-" },
  queue: { following: "", "queue-name-index-param": HERE, "vpn-id-index-param": 0 },
  "topic-endpoint": { following: "", "topic-endpoint-name-index-param": HERE, "vpn-id-index-param": 0 },
  "message-spool-stats": {
    "message-spool-following-client": "",
    "fc-vr-index": "primary",
    "fc-client-name": HERE,
    "fc-vpn-id": 0,
  },
  client: { "following-client": "", "fc-vr-index": "primary", "fc-client-name": HERE, "fc-vpn-id": 0 },
  bridge: { "following-bridge": "", "following-bridge-name": HERE, "local-service-id": 0, "following-auto": "" },
  cluster: { following: "", "following-cluster-name": "mesh", "following-link-name": HERE },
  "config-sync": { following: "", "message-vpn-table": "", "table-name": HERE },
  "client-profile": { following: "", "fp-name": HERE, "fp-svc-id": 0 },
  "message-vpn": { following: "", "following-vpn-name": HERE },
  "message-spool": { "following-vpn-name": HERE },
};
/** In the cookies of these requests the paging elements come before the position. In the others they come after it. */
const POSITION_LAST = ["rdp-name", "rest-consumer", "mqtt", "message-spool"];

/** One page of a listing, and the request for the next. */
export function page<Item>({ command, fields }: SempRequest, all: Item[], render: (some: Item[]) => Xml): Paged {
  const word = ["rdp-name", "rest-consumer", "mqtt", "message-spool-stats"].find((name) => name in fields) ?? command;
  const marks = FOLLOWING[word]!;
  const position = Object.keys(marks).find((key) => marks[key] === HERE)!;
  const from = Number(fields[position]?.slice(3) ?? 0);
  const to = from + Number(fields["num-elements"] ?? Infinity);
  const reply = render(all.slice(from, to));
  if (to >= all.length) return { reply };

  const asked = Object.entries(fields).filter(([key]) => !(key in marks));
  const at = POSITION_LAST.includes(word) ? asked.length : asked.findIndex(([key]) => key === "count");
  // A client's name may contain an ampersand. Putting one in the cookie catches a reader that wrongly unescapes the
  // cookie.
  const following = Object.entries({ ...marks, [position]: `at${command === "client" ? "&" : ":"}${to}` });
  const next = Object.fromEntries([...asked.slice(0, at), ...following, ...asked.slice(at)]);
  return { reply, cookie: { rpc: { show: { [command]: next } } } };
}
