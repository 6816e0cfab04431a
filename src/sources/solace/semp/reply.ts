/** Parses a SEMP v1 reply. The broker reports its failures with HTTP status 200, so they are found in the XML. */
import { GatewayError } from "../../../model/errors.js";
import { quoted } from "../../../model/remote-text.js";
import { find, textOf, unescapeXml, type Element } from "../xml/element.js";
import { templatesOf } from "../xml/templates.js";
import { MalformedXml, parseXml, type Chunks, type ElementStream, type XmlDocument } from "../xml/parse.js";
import type { Request } from "./requests.js";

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
  SEMP_BAD_REPLY:
    "check any proxy in between, and that url is the SEMP port: 8080 or 1943 on software, 80 or 443 on an appliance, 943 on Solace Cloud",
} as const;

export interface SempProblem {
  readonly code: keyof typeof HINTS;
  readonly command: string;
  /** The broker's own text, complete. It may contain secrets, which only the main thread can remove. */
  readonly words: string;
  /** The HTTP status, if the broker refused the request with one. */
  readonly status?: number;
}

/** The broker was reached, but refused the request or sent a reply that is not SEMP. */
export class SempError extends GatewayError {
  declare readonly code: keyof typeof HINTS;
  readonly #problem: SempProblem;

  constructor(problem: SempProblem) {
    const { code, command, words } = problem;
    const what =
      code === "SEMP_BAD_REPLY" ? `the reply to "${command}" is not SEMP` : `the broker refused "${command}"`;
    super(code, { message: `${what}: ${quoted(words)}`, hint: HINTS[code] });
    this.#problem = problem;
  }

  /**
   * The details of the refusal. They are kept in a private field, so that a logger does not print the broker's raw
   * text, which may contain secrets.
   */
  get problem(): SempProblem {
    return this.#problem;
  }
}

/** Resolves to the reply, or to the `SempError` if the broker refused the request. Other errors are thrown. */
export async function replyOrRefusal<Result>(asked: Promise<Result>): Promise<Result | SempError> {
  try {
    return await asked;
  } catch (error) {
    if (error instanceof SempError && error.code !== "SEMP_BAD_REPLY") return error;
    throw error;
  }
}

const PEEK_BYTES = 8192;

const ERROR_ELEMENTS = [
  ["parse-error", "SEMP_UNSUPPORTED"],
  ["permission-error", "SEMP_PERMISSION"],
  ["limit-error", "SEMP_REPLY_LIMIT"],
] as const;

/**
 * Parses a reply, and throws if it reports a failure. `objects.path` starts at the request's `root`. The objects are
 * passed to `objects.take` during parsing, before the reply's result is known.
 */
export async function readReply(xml: Chunks, request: Request, objects?: ElementStream): Promise<Reply> {
  const { command, root: subject } = request;
  const unreadable = (words: string): SempError => new SempError({ code: "SEMP_BAD_REPLY", command, words });
  const stream: ElementStream | undefined = objects && {
    path: `rpc-reply/rpc/show/${subject}/${objects.path}`,
    take: objects.take,
    templates: templatesOf(`${subject}/${objects.path} ${request.mode}`),
  };
  const document = await parseXml(xml, stream).catch((error: unknown) => {
    throw error instanceof MalformedXml ? unreadable(`its XML cannot be read (${error.message})`) : error;
  });
  const { root, attributes, tail } = document;
  if (root.name !== "rpc-reply") throw unreadable("it has no rpc-reply");
  for (const [element, code] of ERROR_ELEMENTS) {
    const words = textOf(root, element);
    if (words !== undefined) throw new SempError({ code, command, words: words || element });
  }
  const outcome = find(root, "execute-result");
  const result = outcome && attributes.get(outcome);
  if (!result) throw unreadable("it has no execute-result");
  if (result.code !== "ok") throw failure(document, result, command);

  const content = find(find(root, "rpc/show"), subject);
  if (!content) throw unreadable(`it has no ${subject}`);
  const [next, ...more] = find(root, "more-cookie")?.children ?? [];
  if (!next) return { content, cookie: undefined };
  // The cookie will be posted with our credentials, so it is refused unless it is a `show` request, which changes
  // nothing.
  const onlyShows = more.length === 0 && next.name === "rpc" && next.children.every(({ name }) => name === "show");
  const [, cookie, ...others] = tail.split(/<\/?more-cookie\s*>/);
  if (!onlyShows || cookie === undefined || others.length !== 1)
    throw unreadable("its more-cookie is not a show request");
  return { content, cookie: cookie.trim() };
}

/**
 * Reads the paging cookie from the last bytes of a reply, so that the next page can be requested before this one is
 * parsed. The cookie is validated as in `readReply`. `undefined` means that the whole reply must be parsed to know.
 */
export async function peekCookie(reply: Buffer, request: Request): Promise<string | undefined> {
  const end = reply.subarray(-PEEK_BYTES);
  const at = end.lastIndexOf("<more-cookie>");
  if (at < 0) return undefined;
  const start = Buffer.from(`<rpc-reply><rpc><show><${request.root}/></show></rpc>`);
  return readReply([start, end.subarray(at)], request).then(
    ({ cookie }) => cookie,
    () => undefined,
  );
}

/**
 * Builds the error for a failed request. The `reason` attribute is generic, and the broker puts the real cause in an
 * XML comment.
 */
function failure(
  { comments }: XmlDocument,
  { reason, reasonCode }: Record<string, string>,
  command: string,
): SempError {
  const words = comments.flatMap((comment) => /^\s*ERROR:(.*)/s.exec(comment)?.[1] ?? []).join(" ");
  // Reason code 2 has several causes, so the comment must also say that the spool is not active.
  const notActive = reasonCode === "2" && /AD-ACTIVE/i.test(words);
  const code = notActive ? "SPOOL_NOT_ACTIVE" : reasonCode === "6" ? "VPN_NOT_FOUND" : "SEMP_FAILED";
  const why = `${unescapeXml(reason ?? "no reason")}, reason code ${reasonCode ?? "none"}`;
  return new SempError({ code, command, words: `${words} (${why})` });
}
