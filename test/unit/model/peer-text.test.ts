import assert from "node:assert/strict";
import { test } from "node:test";
import { noteSecret, quoted } from "../../../src/model/remote-text.js";

test("a quote from a server's reply holds no secret, however it is spelled and wherever the quote is cut", () => {
  const secret = noteSecret('s3cr&t"<x> word');
  const spellings = [secret, encodeURIComponent(secret), JSON.stringify(secret), "s3cr&amp;t&quot;&lt;x&gt; word"];
  assert.equal(quoted(spellings.join("\r\n")), '*** *** "***" ***');
  assert.equal(quoted(`bad login ${secret}`, 14), "bad login ***");
});
