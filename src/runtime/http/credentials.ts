import { noteSecret } from "../../model/peer-text.js";
import type { PeerConfig } from "../../schema/peer.js";

/** The headers that identify the gateway to a peer, with its secrets as they are now. Names are in lower case. */
export function credentialHeaders(peer: PeerConfig): Record<string, string> {
  const headers: Record<string, string> = {};
  const [username, password] = [peer.username ?? "", peer.password?.reveal() ?? ""];
  if (peer.bearer_token) headers.authorization = `Bearer ${peer.bearer_token.reveal()}`;
  else if (username || password) {
    headers.authorization = `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  }
  for (const [name, value] of Object.entries(peer.headers)) headers[name.toLowerCase()] = value.reveal();
  // A peer may repeat the credential without its scheme.
  noteSecret(headers.authorization?.replace(/^[A-Za-z-]+ /, "") ?? "");
  return headers;
}
