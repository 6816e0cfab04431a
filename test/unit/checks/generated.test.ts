import { test } from "node:test";
import { checksReference } from "../../../tools/reference/checks.js";
import { ruleFile } from "../../../src/checks/rule-file.js";
import { assertGenerated } from "../../support/generated.js";

test("config/rules.yml is what `brokerscope rules` prints by default", () => {
  assertGenerated("config/rules.yml", ruleFile({}));
});

test("the reference page lists the checks of the table", () => {
  assertGenerated("docs/reference/checks.md", checksReference());
});
