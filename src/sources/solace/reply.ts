/** Tells a good SEMP v1 reply from the failures that also arrive as HTTP 200. */
import { GatewayError } from "../../model/errors.js";
import type { Request } from "./requests.js";
import {
  find,
  MalformedXml,
  parseXml,
  textOf,
  unescapeXml,
  type Element,
  type Harvest,
  type XmlDocument,
} from "./xml.js";

export interface Reply {
  /** The element that the request's `root` names. */
  readonly content: Element;
  /** The request for the next page, to be posted as it is. */
  readonly cookie: string | undefined;
}

const HINTS = {
  SEMP_UNSUPPORTED: "this platform or version lacks the command, so only its metrics are missing",
  SEMP_PERMISSION: "give the account global read-only access, or list the VPNs that it may read under `vhosts`",
  SEMP_REPLY_LIMIT: "lower page_size",
  SPOOL_NOT_ACTIVE: "expected for a moment during a failover; otherwise see `show message-spool` on the broker",
  VPN_NOT_FOUND: "check the names under `vhosts`",
  SEMP_FAILED: "run the command at the broker's command line to see more",
} as const;
const MAX_WORDS_CHARS = 300;

/** The broker understood the connection and the login, and said no. */
export class Refusal extends GatewayError {
  declare readonly code: keyof typeof HINTS;

  constructor(code: keyof typeof HINTS, { command }: Request, words: string) {
    const said = words
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim()
      .slice(0, MAX_WORDS_CHARS);
    super(code, { message: `the broker refused "${command}": ${said}`, hint: HINTS[code] });
  }
}

const ERROR_ELEMENTS = [
  ["parse-error", "SEMP_UNSUPPORTED"],
  ["permission-error", "SEMP_PERMISSION"],
  ["limit-error", "SEMP_REPLY_LIMIT"],
] as const;

/** `objects.path` starts at the request's `root`. They are taken before it is known whether the reply is good. */
export async function readReply(xml: AsyncIterable<Uint8Array>, request: Request, objects?: Harvest): Promise<Reply> {
  const unreadable = (why: string): GatewayError =>
    new GatewayError("SEMP_BAD_REPLY", {
      message: `the reply to "${request.command}" is not SEMP: ${why}`,
      hint: "check that url is the SEMP port (8080, or 943 or 1943 with TLS), and any proxy in between",
    });
  const harvest = objects && { ...objects, path: `rpc-reply/rpc/show/${request.root}/${objects.path}` };
  const document = await parseXml(xml, harvest).catch((error: unknown) => {
    throw error instanceof MalformedXml ? unreadable(`its XML cannot be read (${error.message})`) : error;
  });
  const { root, attributes, tail } = document;
  if (root.name !== "rpc-reply") throw unreadable("it has no rpc-reply");
  for (const [element, code] of ERROR_ELEMENTS) {
    const words = textOf(root, element);
    if (words !== undefined) throw new Refusal(code, request, words || element);
  }
  const verdict = find(root, "execute-result");
  const result = verdict && attributes.get(verdict);
  if (!result) throw unreadable("it has no execute-result");
  if (result.code !== "ok") throw failure(document, result, request);

  const content = find(find(root, "rpc/show"), request.root);
  if (!content) throw unreadable(`it has no ${request.root}`);
  const [next, ...more] = find(root, "more-cookie")?.children ?? [];
  if (!next) return { content, cookie: undefined };
  // The cookie is posted with our credentials, and brokers are only read.
  const onlyShows = more.length === 0 && next.name === "rpc" && next.children.every(({ name }) => name === "show");
  const [, cookie, ...others] = tail.split(/<\/?more-cookie\s*>/);
  if (!onlyShows || cookie === undefined || others.length !== 1)
    throw unreadable("its more-cookie is not a show request");
  return { content, cookie: cookie.trim() };
}

/** `reason` is generic. What went wrong is in a comment. */
function failure({ comments }: XmlDocument, { reason, reasonCode }: Record<string, string>, request: Request): Refusal {
  const words = comments.flatMap((comment) => /^\s*ERROR:(.*)/s.exec(comment)?.[1] ?? []).join(" ");
  // Reason code 2 is a plain "fail", which has other causes too.
  const notActive = reasonCode === "2" && /AD-ACTIVE/i.test(words);
  const code = notActive ? "SPOOL_NOT_ACTIVE" : reasonCode === "6" ? "VPN_NOT_FOUND" : "SEMP_FAILED";
  const why = `${unescapeXml(reason ?? "no reason")}, reason code ${reasonCode ?? "none"}`;
  return new Refusal(code, request, `${words} (${why})`);
}
