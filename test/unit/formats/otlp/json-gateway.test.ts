import assert from "node:assert/strict";
import { test } from "node:test";
import { OPEN_METRICS, startScrape } from "../../../support/scrape.js";

const TRACE = "0af7651916cd43dd8448eb211c80319c";
const TEXT = `odd{name="a \\"b\\"\\n日本"} NaN
odd{name="c"} -Inf
# TYPE jobs counter
jobs_total 3 # {a="1",trace_id="${TRACE}",b="2"} 1
# TYPE wait histogram
wait_bucket{le="0.5"} 1
wait_bucket{le="+Inf"} 2
wait_sum 3
wait_count 2
# TYPE size summary
size{quantile="0.5"} 7
size_sum 9
size_count 2
# EOF
`;

test("http/json carries every kind of point, and the end of a series, as protobuf does", async (t) => {
  const sent = {};
  for (const protocol of ["http/protobuf", "http/json"]) {
    const { scrape } = await startScrape(t, {}, { exporter: { protocol } });
    const points = [...(await scrape(TEXT, OPEN_METRICS)).all, ...(await scrape("other 1\n")).all];
    sent[protocol] = points.map(({ name, type, value, point }) => ({ name, type, ...point, asDouble: value }));
  }
  const [exemplar] = sent["http/protobuf"].find(({ exemplars }) => exemplars).exemplars;
  assert.equal((exemplar.traceId = Buffer.from(exemplar.traceId, "base64").toString("hex")), TRACE);
  assert.equal(sent["http/json"].length, 11);
  assert.deepEqual(sent["http/json"], sent["http/protobuf"]);
});
