/**
 * Makes text from a remote server safe to show. All such text passes through here before a log, page or notification.
 */

/**
 * The most secrets that are remembered for masking, which is far more than are ever in use at once. At the limit the
 * oldest is forgotten, usually an expired token.
 */
const MAX_SECRETS = 20_000;
const QUOTED_CHARACTERS = 400;
/**
 * Shorter secrets are not masked: that would garble ordinary words and numbers, and the masks would reveal the secret.
 */
const MIN_CHARACTERS = 3;
/** Each known secret, with the encodings in which a server may repeat it. */
const secrets = new Map<string, string[]>();
let longestFirst: string[] | undefined;
let longest = 0;

/** Registers a secret to be masked, in case a server repeats it in a reply. Call this every time the secret is sent. */
export function noteSecret(secret: string): string {
  if (secret.length < MIN_CHARACTERS || secrets.has(secret)) return secret;
  if (secrets.size >= MAX_SECRETS) secrets.delete(secrets.keys().next().value!);
  secrets.set(secret, spellingsOf(secret));
  longestFirst = undefined;
  longest = Math.max(longest, secret.length);
  return secret;
}

/** A secret as it is, percent-encoded, JSON-escaped and XML-escaped. */
function spellingsOf(secret: string): string[] {
  const entities: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };
  const asXml = secret.replace(/[&<>"]/g, (sign) => entities[sign]!);
  return [secret, encodeURIComponent(secret.toWellFormed()), JSON.stringify(secret).slice(1, -1), asXml];
}

const byLength = (a: string, b: string): number => b.length - a.length;

/** Replaces every registered secret, and every string in `own`, with `***`. */
export function withoutSecrets(text: string, own: readonly string[] = []): string {
  longestFirst ??= [...new Set([...secrets.values()].flat())].sort(byLength);
  const all = own.length === 0 ? longestFirst : [...longestFirst, ...own].sort(byLength);
  return all.reduce((rest, secret) => (rest.includes(secret) ? rest.replaceAll(secret, "***") : rest), text);
}

/**
 * Masks secrets in a server's text, puts it on one line and truncates it. Pass the whole text, or half a secret could
 * remain.
 */
export function quoted(text: string, maxLength = QUOTED_CHARACTERS): string {
  return quotedWithout([], text, maxLength);
}

/**
 * Returns a function like `quoted` that also masks `values`. Use it for strings that may be secrets for one server but
 * ordinary words in other servers' text, and so must not be masked everywhere.
 */
export function quoterWithout(values: readonly string[]): (text: string) => string {
  const own = values.filter(({ length }) => length >= MIN_CHARACTERS).flatMap(spellingsOf);
  return (text) => quotedWithout(own, text, QUOTED_CHARACTERS);
}

function quotedWithout(own: readonly string[], text: string, maxLength: number): string {
  // Percent-encoding makes a character up to nine times as long.
  const widest = Math.max(longest * 9, ...own.map(({ length }) => length));
  const safe = withoutSecrets(text.slice(0, (maxLength + 1) * (widest + 1)), own);
  return safe
    .slice(0, maxLength)
    .replace(/[\p{Cc}\s]+/gu, " ")
    .trim();
}

/** Control characters, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Replaces control characters with `?`, so that the text cannot send escape sequences to a terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, "?");
}
