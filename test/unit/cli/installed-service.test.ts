import assert from "node:assert/strict";
import { test } from "node:test";
import { parseEnvironmentFile, parseEnvironmentProperty } from "../../../src/cli/installed-service.js";
import { toProblem } from "../../../src/model/errors.js";
import { formatPath } from "../../../src/schema/faults.js";

test("an EnvironmentFile is read as systemd reads it", () => {
  const text = [
    "# A=comment",
    "; B=comment",
    "HASH=a#b c  \r",
    "  SPACED = value",
    String.raw`SINGLE='a\"b $x'`,
    String.raw`DOUBLE="a\"b \n \$x"`,
    "LONG=one\\\ntwo",
    'LINES="one\nC=two"',
    "EMPTY=",
    "URL=https://example.com/?a=b",
  ].join("\n");
  assert.deepEqual(parseEnvironmentFile(text), {
    HASH: "a#b c",
    SPACED: "value",
    SINGLE: String.raw`a\"b $x`,
    DOUBLE: String.raw`a"b \n $x`,
    LONG: "onetwo",
    LINES: "one\nC=two",
    EMPTY: "",
    URL: "https://example.com/?a=b",
  });
});

test("a unit's variables are read from the output of systemctl show", () => {
  assert.deepEqual(parseEnvironmentProperty(String.raw`A=b=c "D=two \"words\"" E=`), {
    A: "b=c",
    D: 'two "words"',
    E: "",
  });
});

test("an unexpected error carries a stack that points into src/", () => {
  assert.throws(
    () => formatPath(undefined),
    (error) => {
      const { code, hint } = toProblem(error);
      assert.equal(code, "UNEXPECTED");
      assert.match(hint, /stack: formatPath \(src\/schema\/faults\.ts:\d+:\d+\) < /);
      return true;
    },
  );
});
