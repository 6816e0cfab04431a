import { createPrivateKey, X509Certificate } from "node:crypto";
import { GatewayError, toProblem } from "../model/errors.js";
import { readText } from "./files.js";

export interface KeyPairFiles {
  cert_file: string;
  key_file: string;
}

export interface KeyPair {
  cert: string;
  key: string;
}

/**
 * Reads a certificate and its key, and throws unless they match. If the files still equal `known`, returns that same
 * object.
 */
export function readKeyPair({ cert_file, key_file }: KeyPairFiles, known?: KeyPair): KeyPair {
  try {
    const pair = { cert: readText(cert_file), key: readText(key_file) };
    if (pair.cert === known?.cert && pair.key === known.key) return known;
    if (new X509Certificate(pair.cert).checkPrivateKey(createPrivateKey(pair.key))) return pair;
    throw new Error("the key belongs to another certificate");
  } catch (cause) {
    throw new GatewayError("CERTIFICATE_UNUSABLE", {
      message: `${cert_file} and ${key_file} are not a PEM certificate and its unencrypted key: ${toProblem(cause).message}`,
      cause,
    });
  }
}
