/** Decides which exporter a backlog belongs to after the configuration has changed. */
import { crc32 } from "node:zlib";
import * as z from "zod";
import type { ExporterConfig } from "../config.js";
import { Secret } from "../../schema/secret.js";
import { shownUrl } from "../../runtime/http/route.js";
import type { Destination } from "../protocol.js";

const savedIdentity = z.object({
  name: z.string().optional(),
  /** The exporter's url, with any secret in it masked. */
  url: z.string().optional(),
  /** A checksum of the url's path, which tells apart two paths that look the same when masked. */
  path: z.number().optional(),
  /**
   * A checksum of the login and headers, which tells apart two exporters with the same url, such as two tenants.
   * Sixteen bits are too few to reveal a secret.
   */
  fingerprint: z.number().optional(),
  /** Set if no exporter in the latest configuration uses this backlog. */
  retired: z.boolean().optional(),
  /** When the backend last accepted a request. It is up to a minute old after a kill. */
  lastSuccessMs: z.number().optional(),
});

export type ExporterIdentity = z.output<typeof savedIdentity>;

/**
 * An earlier release saved each exporter's url unmasked, and without the `path` checksum. This schema masks that url
 * and adds the checksum when the entry is read.
 */
export const identitySchema = savedIdentity.transform((identity): ExporterIdentity => {
  const whole = identity.path === undefined && URL.parse(identity.url ?? "");
  return whole ? { ...identity, ...urlPartsOf(whole) } : identity;
});

function urlPartsOf(url: URL): Pick<ExporterIdentity, "url" | "path"> {
  return { url: shownUrl(url), path: crc32(url.pathname) };
}

export function sameUrl(a: ExporterIdentity, b: ExporterIdentity): boolean {
  return a.url === b.url && a.path === b.path;
}

export interface Folder {
  readonly folder: string;
  readonly identity: ExporterIdentity;
}

export function identityOf(config: ExporterConfig, { url, distinguishingSettings }: Destination): ExporterIdentity {
  const { username, password, bearer_token, headers, oauth2, sigv4 } = config;
  // Of the OAuth2 and SigV4 settings, the fingerprint covers only those that name the client or role. Nothing is added
  // for an exporter with neither login, so that fingerprints saved by earlier releases stay valid.
  const account = oauth2 ? [oauth2.token_url, oauth2.client_id] : sigv4 ? [sigv4.role_arn, sigv4.profile] : [];
  const settings = JSON.stringify(
    [username, password, bearer_token, headers, url.search, ...distinguishingSettings, ...account],
    // A secret from a file is identified by the file's name, so that rotating it does not change the fingerprint.
    (_, value: unknown) => (!(value instanceof Secret) ? value : value.files.length > 0 ? value.files : value.reveal()),
  );
  return { name: config.name, ...urlPartsOf(url), fingerprint: crc32(settings) & 0xffff };
}

/**
 * Finds the existing backlog folder, if any, that each configured exporter takes over. An exporter gets no folder if
 * several would fit equally, and never gets a folder with requests in a format that it cannot send.
 */
export function matchFolders<F extends Folder>(
  wanted: readonly ExporterIdentity[],
  folders: readonly F[],
  canSend: (index: number, folder: F) => boolean,
): (F | undefined)[] {
  const matched: (F | undefined)[] = wanted.map(() => undefined);
  const nameInUse = (name: string): boolean =>
    folders.some(({ identity }) => !identity.retired && identity.name === name);
  const twoNames = (now: ExporterIdentity, { identity }: F): boolean =>
    now.name !== undefined && identity.name !== undefined;
  const originOf = ({ url = "" }: ExporterIdentity): string | undefined => URL.parse(url)?.origin;

  const pair = (rule: (now: ExporterIdentity, then: F) => boolean, interchangeable = false): void => {
    const fits = (index: number, then: F): boolean => rule(wanted[index]!, then) && canSend(index, then);
    for (const index of wanted.keys()) {
      if (matched[index]) continue;
      const [first, second] = folders.filter((then) => !matched.includes(then) && fits(index, then));
      const contested = first && wanted.some((_, at) => at !== index && !matched[at] && fits(at, first));
      if (interchangeable || !(second ?? contested)) matched[index] = first;
    }
  };
  // The operator claims a backlog that was left behind, by giving its folder's name to an exporter.
  pair((now, { folder, identity }) => Boolean(identity.retired) && now.name === folder && !nameInUse(folder));
  // A backlog goes to the exporter with the same url, even if that exporter has been renamed.
  pair((now, { identity }) => now.name !== undefined && now.name === identity.name && sameUrl(now, identity));
  pair((now, { identity }) => sameUrl(now, identity) && now.fingerprint === identity.fingerprint, true);
  pair((now, { identity }) => sameUrl(now, identity));
  pair((now, { folder, identity }) => now.name === (identity.name ?? folder));
  // If an exporter and a folder are both still unmatched, the operator has probably corrected that exporter's url, so
  // the two are paired, unless both have names and the names differ.
  pair((now, then) => !then.identity.retired && !twoNames(now, then) && originOf(now) === originOf(then.identity));
  pair((now, then) => !then.identity.retired && !twoNames(now, then));
  return matched;
}
