import * as z from "zod";
import { remoteKeys } from "../../schema/remote.js";
import { url } from "../../schema/values.js";

const entry = z.strictObject({ url: url.describe("Where that gateway serves HTTP."), ...remoteKeys });

export const peers = z.array(
  z.union([url, entry]).transform((given) => (typeof given === "string" ? entry.parse({ url: given }) : given)),
);

export type PeerEntry = z.output<typeof entry>;
