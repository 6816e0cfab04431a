import * as z from "zod";
import { peerKeys } from "../../schema/peer.js";
import { url } from "../../schema/values.js";

const entry = z.strictObject({ url: url.describe("Where that gateway serves HTTP."), ...peerKeys });

export const peers = z.array(
  z.union([url, entry]).transform((given) => (typeof given === "string" ? entry.parse({ url: given }) : given)),
);

export type PeerEntry = z.output<typeof entry>;
