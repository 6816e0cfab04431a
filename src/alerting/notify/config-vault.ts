import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode, toProblem } from "../../model/errors.js";
import type { Logger } from "../../runtime/log.js";
import { Secret } from "../../schema/secret.js";
import type { NotifierConfig } from "./integration.js";

const KEY_FILE = "notify.key";
const CIPHER = "aes-256-gcm";
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16];

/**
 * Encrypts a notifier's settings so that they can be saved on disk. If a notifier is removed from the configuration
 * while the gateway is stopped, the gateway still needs its url and password to tell the service when the open alerts
 * end. The encryption key is in a file that only the gateway's user can read, so no other saved file holds a readable
 * secret.
 */
export class ConfigVault {
  readonly #path: string;

  constructor(
    stateDir: string,
    private readonly log: Logger,
  ) {
    this.#path = join(stateDir, KEY_FILE);
  }

  /**
   * Encrypts a notifier's settings. Returns `undefined` if the key file cannot be read or written, which does not stop
   * the notifier from sending.
   */
  seal(config: NotifierConfig): string | undefined {
    try {
      const json = JSON.stringify(config, (_, value: unknown) =>
        value instanceof Secret ? { $secret: value.reveal() } : value,
      );
      const nonce = randomBytes(NONCE_BYTES);
      const cipher = createCipheriv(CIPHER, this.#readKey() ?? this.#createKey(), nonce);
      const encrypted = Buffer.concat([cipher.update(json), cipher.final()]);
      return Buffer.concat([nonce, cipher.getAuthTag(), encrypted]).toString("base64");
    } catch (error) {
      this.log.debug(`a notifier's settings were not saved: ${toProblem(error).message}`);
      return undefined;
    }
  }

  /** Decrypts a notifier's settings. Returns `undefined` if the key file has been lost or replaced. */
  unseal(sealed = ""): NotifierConfig | undefined {
    try {
      const bytes = Buffer.from(sealed, "base64");
      const decipher = createDecipheriv(CIPHER, this.#readKey()!, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      const json = Buffer.concat([
        decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)),
        decipher.final(),
      ]).toString();
      return JSON.parse(json, (_, value: { $secret?: string } | null) =>
        typeof value?.$secret === "string" ? new Secret(() => value.$secret!) : value,
      ) as NotifierConfig;
    } catch {
      return undefined;
    }
  }

  /**
   * Reads the encryption key. A key file of the wrong length, left by a gateway killed while writing, counts as
   * missing.
   */
  #readKey(): Buffer | undefined {
    try {
      const key = readFileSync(this.#path);
      return key.length === KEY_BYTES ? key : undefined;
    } catch (error) {
      if (errorCode(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  #createKey(): Buffer {
    const key = randomBytes(KEY_BYTES);
    writeFileSync(this.#path, key, { mode: 0o600, flush: true });
    return key;
  }
}
