/** Decides which exporter a backlog belongs to after the configuration has changed. */
import { crc32 } from "node:zlib";
import * as z from "zod";
import type { ExporterConfig } from "../config.js";
import { Secret } from "../../schema/secret.js";
import { shownUrl } from "../../runtime/http/route.js";
import type { Destination } from "../protocol.js";

const savedOwner = z.object({
  name: z.string().optional(),
  /** As it may be shown. */
  url: z.string().optional(),
  /** A checksum that tells apart the paths which are shown alike. */
  path: z.number().optional(),
  /** Tells apart the exporters to one url, such as two tenants. Sixteen bits give away nothing of a secret. */
  fingerprint: z.number().optional(),
  /** No exporter of the last configuration had this backlog. */
  retired: z.boolean().optional(),
});

export type Owner = z.output<typeof savedOwner>;

/** An owner without `path` was saved with all of its url. */
export const ownerSchema = savedOwner.transform((owner): Owner => {
  const whole = owner.path === undefined && URL.parse(owner.url ?? "");
  return whole ? { ...owner, ...placeOf(whole) } : owner;
});

function placeOf(url: URL): Pick<Owner, "url" | "path"> {
  return { url: shownUrl(url), path: crc32(url.pathname) };
}

export function samePlace(a: Owner, b: Owner): boolean {
  return a.url === b.url && a.path === b.path;
}

export interface Folder {
  readonly folder: string;
  readonly owner: Owner;
}

export function ownerOf(config: ExporterConfig, { url, traits }: Destination): Owner {
  const { username, password, bearer_token, headers } = config;
  const settings = JSON.stringify(
    [username, password, bearer_token, headers, url.search, ...traits],
    // A secret from a file is known by the file, so that rotating it changes nothing.
    (_, value: unknown) => (!(value instanceof Secret) ? value : value.files.length > 0 ? value.files : value.reveal()),
  );
  return { name: config.name, ...placeOf(url), fingerprint: crc32(settings) & 0xffff };
}

/**
 * For each exporter, the folder that it carries on with, if any. No folder is given out on a guess between several,
 * nor to an exporter that cannot send what it holds.
 */
export function matchFolders<F extends Folder>(
  wanted: readonly Owner[],
  folders: readonly F[],
  canSend: (index: number, folder: F) => boolean,
): (F | undefined)[] {
  const matched: (F | undefined)[] = wanted.map(() => undefined);
  const nameInUse = (name: string): boolean => folders.some(({ owner }) => !owner.retired && owner.name === name);
  const twoNames = (now: Owner, { owner }: F): boolean => now.name !== undefined && owner.name !== undefined;
  const originOf = ({ url = "" }: Owner): string | undefined => URL.parse(url)?.origin;

  const pair = (rule: (now: Owner, then: F) => boolean, interchangeable = false): void => {
    const fits = (index: number, then: F): boolean => rule(wanted[index]!, then) && canSend(index, then);
    for (const index of wanted.keys()) {
      if (matched[index]) continue;
      const [first, second] = folders.filter((then) => !matched.includes(then) && fits(index, then));
      const contested = first && wanted.some((_, at) => at !== index && !matched[at] && fits(at, first));
      if (interchangeable || !(second ?? contested)) matched[index] = first;
    }
  };
  // The operator claims a backlog that was left behind, by giving its folder's name to an exporter.
  pair((now, { folder, owner }) => Boolean(owner.retired) && now.name === folder && !nameInUse(folder));
  // Data goes where it was meant to go, whatever the exporter for that place is now called.
  pair((now, { owner }) => now.name !== undefined && now.name === owner.name && samePlace(now, owner));
  pair((now, { owner }) => samePlace(now, owner) && now.fingerprint === owner.fingerprint, true);
  pair((now, { owner }) => samePlace(now, owner));
  pair((now, { folder, owner }) => now.name === (owner.name ?? folder));
  // What is left has a corrected url, unless two names say that one exporter went and another came.
  pair((now, then) => !then.owner.retired && !twoNames(now, then) && originOf(now) === originOf(then.owner));
  pair((now, then) => !then.owner.retired && !twoNames(now, then));
  return matched;
}
