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
 * Encrypts a notifier's settings for the saved state. A destination is owed the end of its alerts even if it was taken
 * out of the configuration while the gateway was stopped, and reaching it takes its secrets. The key is in a file that
 * only the gateway's user can read, so the rest of the saved state holds no readable secret.
 */
export class ConfigVault {
  readonly #path: string;

  constructor(
    stateDir: string,
    private readonly log: Logger,
  ) {
    this.#path = join(stateDir, KEY_FILE);
  }

  /** Returns `undefined` if the key cannot be stored. The notifier works all the same. */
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

  /** Returns `undefined` if the key has been lost or replaced. */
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

  /** A file that a kill left incomplete counts as missing. */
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
