import type { Server } from "node:tls";
import { toProblem } from "../../model/errors.js";
import type { Logger } from "../log.js";
import { readKeyPair, type KeyPair, type KeyPairFiles } from "../../schema/key-pair.js";

/**
 * Rereads the certificate and key files before each TLS handshake. While the two do not match, as during rotation, the
 * previous certificate and key stay in use.
 */
export function followRotation(server: Server, files: KeyPairFiles, initial: KeyPair, log: Logger): void {
  let current = initial;
  let warned = false;
  server.prependListener("connection", () => {
    try {
      const pair = readKeyPair(files, current);
      warned = false;
      if (pair === current) return;
      server.setSecureContext(pair);
      current = pair;
      log.info("the server's certificate was renewed");
    } catch (error) {
      const { code, message } = toProblem(error);
      if (!warned) log.warn({ code }, `the previous certificate stays in use: ${message}`);
      warned = true;
    }
  });
}
