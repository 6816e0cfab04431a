import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { systemClock } from "../../src/runtime/clock.js";
import { startServer } from "../../src/server/server.js";
import { startFleet } from "../../tools/demo/fleet.js";
import { defer, eventually, fakeClock, ROOT, serve } from "../../tools/rig/basics.js";
import { startPrometheus, startVictoriaMetrics } from "../../tools/rig/programs.js";
import { startGateway } from "../support/gateway.js";
import { protobufOf, startReceiving } from "../support/receiving.js";
import { ANY_PORT } from "../support/server.js";
import { EVERY_TYPE } from "../support/every-point-type.js";

const RECEIVER = "--web.enable-remote-write-receiver";
const TIMEOUT_MS = 60_000;
const exporterTo = ({ url }, version) => ({
  type: "prometheus_remote_write",
  endpoint: `${url}/api/v1/write`,
  version,
});

/** With times that a database takes. */
function everyTypeOf(instance) {
  const seconds = Math.floor(Date.now() / 1000) - 30;
  const request = JSON.stringify(EVERY_TYPE).replace(/"1798761[56]00/g, `"${seconds}`);
  return protobufOf(JSON.parse(request.replace("pod-1", instance)));
}

test("Prometheus and VictoriaMetrics answer with what was written", async (t) => {
  const prometheus = await startPrometheus(t, {}, [RECEIVER, "--enable-feature=native-histograms,exemplar-storage"]);
  const victoria = await startVictoriaMetrics(t);
  const clock = fakeClock(Date.now() - 130_000);
  for (const [name, database] of Object.entries({ Prometheus: prometheus, VictoriaMetrics: victoria })) {
    for (const version of ["1.0", "2.0"]) {
      const job = `app-${version}`;
      const settled = (check) => eventually(async () => (await database.flush?.(), check()), TIMEOUT_MS);
      const values = async (query, time) => (await database.query(query, time && { time })).map(({ value }) => value);

      await t.test(`${name}, ${version}: a scrape`, async (t) => {
        let body = `# TYPE depth gauge\ndepth{queue="a \\"ü\\""} 7\ndepth{queue="gone"} 1\n# TYPE wait histogram
wait_bucket{le="1"} 2\nwait_bucket{le="+Inf"} 4\nwait_sum 9\nwait_count 4\n`;
        const url = await serve(t, (_, response) => response.setHeader("content-type", "text/plain").end(body));
        const settings = {
          scrapes: [{ name: job, url }],
          labels: { run: job },
          exporters: [exporterTo(database, version)],
        };
        const { round, gateway, logs } = await startGateway(t, settings, { clock });
        await round();
        const first = clock.now() / 1000;
        body = body.replace('depth{queue="gone"} 1\n', "").replace("} 7", "} 8");
        await round();
        await settled(async () => {
          assert.deepEqual((await values(`depth{job="${job}"}`, first + 1)).sort(), [1, 7]);
          const [{ labels, value }, ...others] = await database.query(`depth{job="${job}"}`);
          assert.deepEqual([labels.queue, value, others], ['a "ü"', 8, []]);
          assert.deepEqual(await values(`histogram_quantile(0.25, wait_bucket{job="${job}"})`), [0.5]);
          const joined = `depth{job="${job}"} * on (job, instance) group_left (url_scheme) target_info`;
          assert.equal((await database.query(joined))[0].labels.url_scheme, "http");
        });
        const { rejected, dropped } = gateway.status().exporters[0];
        assert.equal(rejected + Math.max(...Object.values(dropped)), 0);
        const fellBack = logs.some(({ msg }) => /does not take remote write 2.0/.test(msg));
        assert.equal(fellBack, database === victoria && version === "2.0");
      });

      await t.test(`${name}, ${version}: received points of every type`, async (t) => {
        const { post, received, gateway } = await startReceiving(t, { exporters: [exporterTo(database, version)] });
        assert.equal((await post(everyTypeOf(job))).status, 200);
        await received();
        const of = `{job="prod/shop",instance="${job}"}`;
        await settled(async () => {
          assert.deepEqual(await values(`cpu_share_ratio${of}`), [0.25]);
          assert.deepEqual(
            await values(`bytes_sent_total${of} + on () wait_seconds_count${of} + on () pause${of}`),
            [20],
          );
          if (database !== prometheus) return;
          assert.deepEqual(await values(`histogram_count(size${of})`), [311]);
          const [median] = await values(`histogram_quantile(0.5, size${of})`);
          assert.ok(median > 2 ** (-1 / 256) && median <= 1, `${median}`);
          const exemplars = await fetch(`${database.url}/api/v1/query_exemplars?query=bytes_sent_total${of}`);
          assert.equal((await exemplars.json()).data[0].exemplars[0].labels.user, "ann");
        });
        const { rejected, dropped } = gateway.status().exporters[0];
        assert.deepEqual([rejected, dropped.refused], [0, 0]);
      });
    }
  }
});

test("the dashboard and the rules give the same answers over remote write as over a scrape", async (t) => {
  const rulesFile = join(ROOT, "config/rules.yml");
  const ruling = { global: { scrape_interval: "1s", evaluation_interval: "1s" }, rule_files: [rulesFile] };
  const written = await Promise.all(["1.0", "2.0"].map(() => startPrometheus(t, ruling, [RECEIVER])));
  const fleet = await startFleet(t);
  fleet.rabbitmq.alarm = "memory";
  const exporters = [exporterTo(written[0], "1.0"), exporterTo(written[1], "2.0")];
  const settings = { ...fleet.config, interval: "1s", server: ANY_PORT, exporters };
  const { gateway, log, round } = await startGateway(t, settings, { clock: systemClock });
  const server = await startServer(gateway, gateway.config.server, log);
  defer(t, server.close);
  const static_configs = [{ targets: [new URL(server.url).host] }];
  const scraping = await startPrometheus(t, {
    ...ruling,
    scrape_configs: [{ job_name: "sidecars", honor_labels: true, static_configs }],
  });
  await eventually(async () => assert.equal((await scraping.query("up"))[0]?.value, 1), TIMEOUT_MS);

  // The leaders change on the way, so that series end. Then nothing moves, and both have the last collection.
  for (let count = 0; count < 8; count++) {
    if (count === 3) for (const node of fleet.lavinmq) node.leading = !node.leading;
    fleet.advance(1);
    await round();
    await sleep(1000);
  }
  const { panels, templating } = JSON.parse(readFileSync(join(ROOT, "config/grafana/brokerscope.json")));
  const variables = {
    ...Object.fromEntries(templating.list.map(({ name, allValue }) => [name, allValue])),
    __rate_interval: "5m",
  };
  const queries = [
    ...panels.flatMap(({ targets = [] }) =>
      targets.map(({ expr }) => expr.replace(/\$(\w+)/g, (_, name) => variables[name])),
    ),
    ...parse(readFileSync(rulesFile, "utf8")).groups.flatMap(({ rules }) => rules.map(({ expr }) => expr)),
    '{__name__=~"(broker|system).*"}',
    "count without (alertstate) (ALERTS)",
  ];
  await eventually(async () => {
    let answered = 0;
    for (const query of queries) {
      // A rate depends on when its samples were taken, which a scrape does not keep.
      const exact = !/\[\d|time\(|timestamp\(/.test(query);
      const answerOf = async (database) =>
        (await database.query(query))
          .map(({ labels, value }) => JSON.stringify([labels, exact && value.toPrecision(12)]))
          .sort();
      const expected = await answerOf(scraping);
      for (const database of written) assert.deepEqual(await answerOf(database), expected, query);
      if (expected.length > 0) answered++;
    }
    assert.ok(answered >= 25, `only ${answered} queries have an answer`);
  }, TIMEOUT_MS);
  for (const { rejected, dropped } of gateway.status().exporters) assert.deepEqual([rejected, dropped.refused], [0, 0]);
});
