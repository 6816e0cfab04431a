/** The one way by which text from a peer reaches a log, an error, a page or a notification. */

/** Far more than a fleet has at once. Those that are no longer sent, such as expired tokens, make room. */
const MAX_SECRETS = 20_000;
const QUOTED_CHARACTERS = 400;
/** Taking out a shorter one would garble every number and word, and its gaps would give it away. */
const MIN_CHARACTERS = 3;
/** Each secret, with its spellings. */
const secrets = new Map<string, string[]>();
let longestFirst: string[] | undefined;
let longest = 0;

/** Notes a value that is sent to some peer, which may repeat it. Call it at each use. */
export function noteSecret(secret: string): string {
  if (secret.length < MIN_CHARACTERS || secrets.has(secret)) return secret;
  if (secrets.size >= MAX_SECRETS) secrets.delete(secrets.keys().next().value!);
  secrets.set(secret, spellingsOf(secret));
  longestFirst = undefined;
  longest = Math.max(longest, secret.length);
  return secret;
}

/** A secret as it is, and as a url, JSON and XML spell it. */
function spellingsOf(secret: string): string[] {
  const entities: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };
  const asXml = secret.replace(/[&<>"]/g, (sign) => entities[sign]!);
  return [secret, encodeURIComponent(secret.toWellFormed()), JSON.stringify(secret).slice(1, -1), asXml];
}

const byLength = (a: string, b: string): number => b.length - a.length;

/** @param own Further spellings to take out. */
export function withoutSecrets(text: string, own: readonly string[] = []): string {
  longestFirst ??= [...new Set([...secrets.values()].flat())].sort(byLength);
  const all = own.length === 0 ? longestFirst : [...longestFirst, ...own].sort(byLength);
  return all.reduce((rest, secret) => (rest.includes(secret) ? rest.replaceAll(secret, "***") : rest), text);
}

/** A peer's text for a message: without secrets, on one line, and cut. Give it uncut, or half a secret would stay. */
export function quoted(text: string, most = QUOTED_CHARACTERS): string {
  return quotedWithout([], text, most);
}

/** `quoted` for one peer, which is sent values that may be secrets but may as well be ordinary words in others' text. */
export function quoterWithout(values: readonly string[]): (text: string) => string {
  const own = values.filter(({ length }) => length >= MIN_CHARACTERS).flatMap(spellingsOf);
  return (text) => quotedWithout(own, text, QUOTED_CHARACTERS);
}

function quotedWithout(own: readonly string[], text: string, most: number): string {
  // Percent-encoding makes a character up to nine times as long.
  const widest = Math.max(longest * 9, ...own.map(({ length }) => length));
  const safe = withoutSecrets(text.slice(0, (most + 1) * (widest + 1)), own);
  return safe
    .slice(0, most)
    .replace(/[\p{Cc}\s]+/gu, " ")
    .trim();
}

/** Control characters, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Text that cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, "?");
}
