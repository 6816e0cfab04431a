import assert from "node:assert/strict";
import { test } from "node:test";
import { dashboard } from "../../../tools/dashboard/grafana.js";
import { assertGenerated } from "../../support/generated.js";

test("the committed Grafana dashboard is the one that its description gives", () => {
  assertGenerated("config/grafana/brokerscope.json", `${JSON.stringify(dashboard(), null, 2)}\n`);
});

test("panels sit on whole grid cells, and no two share one", () => {
  const cells = dashboard().panels.flatMap(({ gridPos: { x, y, w, h } }) => {
    assert.ok([x, y, w, h].every(Number.isInteger) && x + w <= 24);
    return Array.from({ length: w * h }, (_, at) => `${x + (at % w)},${y + Math.floor(at / w)}`);
  });
  assert.equal(new Set(cells).size, cells.length);
});
