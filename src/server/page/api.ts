/** The page's requests to the gateway. */

const TIMEOUT_MS = 8000;

export type Query = Readonly<Record<string, string | number | undefined>>;

/** A request that failed. `status` is absent if the gateway did not answer at all. */
export class RequestError extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly hint?: string,
  ) {
    super(message);
  }
}

/**
 * Resolves a path against the status page's own URL, and adds the query. Parameters that are undefined are left out.
 */
export function urlOf(path: string, query: Query = {}): string {
  // `location.href` is not used as the base, because it may contain `user:password@`, and browsers refuse to fetch such
  // a URL.
  const url = new URL(path, location.origin + location.pathname);
  for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, String(value));
  return url.href;
}

/** Resolves to the reply's JSON, and rejects with a `RequestError`. */
export async function request<Reply>(url: string, method = "GET", body?: object): Promise<Reply> {
  const content = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  let response: Response;
  let text: string;
  try {
    response = await fetch(url, { method, ...content, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw new RequestError("the gateway is not answering");
  }
  const reply = parseJson(text);
  if (response.ok && (reply !== undefined || text === "")) return reply as Reply;
  // The Alertmanager routes give an error as a bare string, the other routes as an object, and a proxy as HTML.
  const problem = (typeof reply === "string" ? { message: reply } : reply) as {
    message?: string;
    hint?: string;
  } | null;
  const fallback = response.ok ? "the reply is not the gateway's" : `HTTP ${response.status}`;
  throw new RequestError(problem?.message ?? fallback, response.status, problem?.hint);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
