const TIMEOUT_MS = 8000;

/** Rejects with "HTTP 404" and the like, or with the browser's reason. */
export async function read<Reply>(path: string, query: Record<string, string | number> = {}): Promise<Reply> {
  // A page that was opened with a login in its address may not fetch an address that inherits it.
  const url = new URL(path, location.origin + location.pathname);
  for (const [key, value] of Object.entries(query)) url.searchParams.set(key, String(value));
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return (await response.json()) as Reply;
}
