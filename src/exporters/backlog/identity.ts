/** Decides which exporter a backlog belongs to after the configuration has changed. */
import { crc32 } from "node:zlib";
import * as z from "zod";
import type { ExporterConfig } from "../config.js";
import { Secret } from "../../schema/secret.js";
import { shownUrl } from "../../runtime/http/route.js";
import type { Destination } from "../protocol.js";

const savedIdentity = z.object({
  name: z.string().optional(),
  /** As it may be shown. */
  url: z.string().optional(),
  /** A checksum that tells apart the paths which are shown alike. */
  path: z.number().optional(),
  /** Tells apart the exporters to one url, such as two tenants. Sixteen bits give away nothing of a secret. */
  fingerprint: z.number().optional(),
  /** No exporter of the last configuration had this backlog. */
  retired: z.boolean().optional(),
  /** When the backend last accepted a request. It is up to a minute old after a kill. */
  lastSuccessMs: z.number().optional(),
});

export type ExporterIdentity = z.output<typeof savedIdentity>;

/** An owner without `path` was saved with all of its url. */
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

export function identityOf(
  config: ExporterConfig,
  { url, distinguishingSettings: traits }: Destination,
): ExporterIdentity {
  const { username, password, bearer_token, headers, oauth2, sigv4 } = config;
  // Only the account is part of the fingerprint, and only if it is set, so that stored fingerprints stay valid.
  const account = oauth2 ? [oauth2.token_url, oauth2.client_id] : sigv4 ? [sigv4.role_arn, sigv4.profile] : [];
  const settings = JSON.stringify(
    [username, password, bearer_token, headers, url.search, ...traits, ...account],
    // A secret from a file is known by the file, so that rotating it changes nothing.
    (_, value: unknown) => (!(value instanceof Secret) ? value : value.files.length > 0 ? value.files : value.reveal()),
  );
  return { name: config.name, ...urlPartsOf(url), fingerprint: crc32(settings) & 0xffff };
}

/**
 * For each exporter, the folder that it carries on with, if any. No folder is given out on a guess between several,
 * nor to an exporter that cannot send what it holds.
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
  // Data goes where it was meant to go, whatever the exporter for that place is now called.
  pair((now, { identity }) => now.name !== undefined && now.name === identity.name && sameUrl(now, identity));
  pair((now, { identity }) => sameUrl(now, identity) && now.fingerprint === identity.fingerprint, true);
  pair((now, { identity }) => sameUrl(now, identity));
  pair((now, { folder, identity }) => now.name === (identity.name ?? folder));
  // What is left has a corrected url, unless two names say that one exporter went and another came.
  pair((now, then) => !then.identity.retired && !twoNames(now, then) && originOf(now) === originOf(then.identity));
  pair((now, then) => !then.identity.retired && !twoNames(now, then));
  return matched;
}
