import * as z from "zod";
import { toProblem } from "../model/errors.js";
import { readKeyPair } from "./key-pair.js";
import { secret, text } from "./values.js";

/** The token that the server or a receiver requires of its clients. */
export const listenerToken = secret.refine(
  (token) => /^\S+$/.test(token.reveal()),
  "must not be empty or hold white space",
);

export const listenerTls = z
  .strictObject({
    cert_file: text.describe("PEM file of the certificate, followed by any intermediates."),
    key_file: text.describe("PEM file of its key."),
  })
  .superRefine((files, context) => {
    try {
      readKeyPair(files);
    } catch (error) {
      context.addIssue({ code: "custom", message: toProblem(error).message });
    }
  });
