import assert from "node:assert/strict";
import { request as forward } from "node:http";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { startFleet } from "../../tools/demo/fleet.js";
import { systemClock } from "../../src/runtime/clock.js";
import { startServer } from "../../src/server/server.js";
import { defer, eventually, serve } from "../../tools/rig/basics.js";
import { startGateway } from "../support/gateway.js";
import { startLavinmqSimulator } from "../../tools/simulators/lavinmq.js";
import { program } from "../../tools/rig/programs.js";
import { startRabbitmqSimulator } from "../../tools/simulators/rabbitmq.js";
import { ANY_PORT } from "../support/server.js";
import { queue as solaceQueue, startSolace } from "../../tools/simulators/solace/simulator.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>&amp;</b>`;
const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];

let browser;
before(async () => (browser = await chromium.launch({ executablePath: program("chromium"), args: QUIET })));
after(() => browser?.close());

/** A gateway that collects only when told to, and its server. */
async function startServed(t, settings, options = { exporter: false }) {
  const running = await startGateway(t, { interval: "1s", server: ANY_PORT, ...settings }, options);
  const server = await startServer(running.gateway, running.gateway.config.server, running.log);
  defer(t, server.close);
  return { ...running, url: `${server.url}/`, server };
}

/** `faults` collects script errors, breaches of the policy, and requests to anywhere but under `url`. */
async function open(t, url, options) {
  const page = await browser.newPage(options);
  defer(t, () => page.close());
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(url);
  const texts = (selector) => page.locator(selector).allTextContents();
  const shows = (selector, pattern) =>
    eventually(async () => assert.match((await texts(selector)).join("\n"), pattern));
  const lists = (selector, expected) => eventually(async () => assert.deepEqual(await texts(selector), expected));
  return { page, faults, shows, lists };
}

const DEEPEST = "#rankings .card:first-child .queue";
const GROWING = "#rankings .card:last-child .queue";

test("it shows each broker's role, charts and events, and follows a failure without a reload", async (t) => {
  const fleet = await startFleet(t);
  fleet.solace[0].state.unmatchedTopics.push({
    time: "2027-01-01T00:00:00+00:00",
    client: "app-1",
    username: "app",
    vpn: "markets",
    topic: MARKUP,
  });
  const ticker = setInterval(() => fleet.advance(0.2), 200);
  defer(t, () => clearInterval(ticker));
  const refusing = await serve(t, (_, response) => response.writeHead(503).end());
  const { gateway, url } = await startServed(
    t,
    { ...fleet.config, checks: { BrokerDown: { for: "0s" } } },
    { clock: systemClock, exporter: { endpoint: refusing } },
  );
  await gateway.start();
  const { page, faults, shows, lists } = await open(t, url);

  await lists(".node h3", ["lavinmq-1", "lavinmq-2", "rabbit-1", "solace-a", "solace-b", "Host"]);
  await lists(".role", ["leader", "follower", "standalone", "active", "standby"]);
  await shows(".node:first-child .legend", /\d ready.*\n.*\d published.*\n.*\d ms write/);
  await shows(".node:last-child .legend", /\d% user.*% iowait.*% steal/);
  await shows("#exporters", /503.*B, \d+ s old/);
  await lists("#topics td:first-child .name", [MARKUP]);
  fleet.log(fleet.lavinmq[0], `INFO lmq.amqp.connection_factory Authentication failure for user "${MARKUP}"`);
  await shows("#events", /\d+ \w+ \d{4}, \d\d:.*authentication_failed.*for user "<img/);

  await page.click(".unjudged summary");
  fleet.rabbitmq.down = true;
  await shows("#problems li >> nth=0", /^criticalBrokerDownrabbit-1/);
  await shows("h1", /^\d critical/);
  await shows(".node:nth-child(3) .state", /^Not answering$/);
  await shows("#sources", /rabbit-1 metrics.*ECONNRESET/);
  assert.equal(await page.locator("#sources .state.ok", { hasText: "rabbit-1" }).count(), 0);
  await shows("#rankings .unseen", /^The queues of rabbit-1 cannot be seen/);
  await shows(".problems li", /Cannot exportotlp/);
  assert.ok(await page.locator(".unjudged li").first().isVisible(), "an opened list stays open");

  fleet.rabbitmq.down = false;
  await shows("#sources", /rabbit-1 metricsLast failed .* ago: .*ECONNRESET/);
  assert.deepEqual(faults, []);
});

test("a queue named like HTML stays text, in the lists, in a check and in a search", async (t) => {
  const queues = [
    { name: MARKUP, vhost: "<i>", ready: 9, consumers: 0 },
    { name: "plain", ready: 1 },
  ];
  const node = await startRabbitmqSimulator(t, { queues });
  const { url, round } = await startServed(t, {
    brokers: [node.config],
    checks: { QueueWithoutConsumers: { for: "0s" } },
  });
  await round();
  const { page, faults, shows, lists } = await open(t, url);

  await lists(DEEPEST, [MARKUP, "plain"]);
  await shows("#problems li >> nth=0", /QueueWithoutConsumers.*<img src=x onerror=.*<b>&amp;<\/b>/);
  await page.fill("#search", "<B>&AMP");
  await lists(DEEPEST, [MARKUP]);
  assert.equal(await page.locator("main img, main i, #problems b, #rankings b").count(), 0);
  assert.match(await page.title(), /Brokerscope$/);
  assert.deepEqual(faults, []);
});

test("a Solace topic endpoint is marked as one", async (t) => {
  const [queues, topicEndpoints] = [1, 2].map((depth) => [solaceQueue("orders", { depth })]);
  const { config } = await startSolace(t, { queues, topicEndpoints });
  const { url, round } = await startServed(t, { brokers: [{ ...config, node: "a" }] });
  await round();
  const { lists } = await open(t, url);
  await lists("#rankings .card:first-child a + .quiet", ["topic endpoint · default · a", "default · a"]);
});

test("a check without its input is shown as unjudged, with what it needs", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const { url, round } = await startServed(t, { brokers: [{ ...node.config, management: undefined }] });
  await round();
  const { shows } = await open(t, url);
  await shows("h1", /^No problems found$/);
  await shows(".unjudged li", /^unjudgedQueueClosedlavinmq-1.*management/m);
});

test("with 100,000 queues it ranks and searches them all, and stays a small page", async (t) => {
  const queues = Array.from({ length: 100_000 }, (_, index) => ({ name: `tenant.${index}`, ready: index }));
  const node = await startLavinmqSimulator(t, { queues });
  const { url, round } = await startServed(t, { brokers: [{ ...node.config, timeout: "2m" }] });
  await round();
  node.traffic.flow("tenant.4242", 600);
  await round();
  const { page, faults, shows, lists } = await open(t, url);

  await shows("#queue-count", /^100,000$/);
  await shows(DEEPEST, /^tenant.99999\ntenant.99998\n/);
  await lists(GROWING, ["tenant.4242"]);
  await page.fill("#search", "t.7777");
  await shows("#rankings .extent", /first 10 of 11 that match/);
  await page.click("text=Show more");
  await shows(DEEPEST, /tenant.77770\ntenant.7777$/);
  await page.fill("#search", "t.77777");
  await lists(DEEPEST, ["tenant.77777"]);
  await page.fill("#search", "no such queue");
  await shows("#rankings", /No queue matches/);
  assert.ok((await page.locator("*").count()) < 2000);
  const sizes = await page.evaluate(() =>
    performance
      .getEntriesByType("resource")
      .filter(({ name }) => name.includes("/api/"))
      .map((entry) => entry.decodedBodySize),
  );
  assert.ok(Math.max(...sizes) < 50_000);
  assert.deepEqual(faults, []);
});

test("under a proxy's prefix it works, says when the gateway stops answering, and recovers", async (t) => {
  const { url, round } = await startServed(t, {});
  await round();
  let reachable = true;
  const proxy = await serve(t, (request, response) => {
    if (!reachable) return request.socket.destroy();
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    forward(url + request.url.replace("/mq/", ""), relay)
      .on("error", () => response.destroy())
      .end();
  });
  const { page, faults, shows, lists } = await open(t, `${proxy}/mq/`);
  await shows("#brokers", /No broker is configured/);
  assert.deepEqual(faults, []);

  reachable = false;
  await shows("#offline", /^The gateway is not answering\. What you see is from \d\d:/);
  assert.match(await page.title(), /^Not answering/);
  reachable = true;
  await lists("#offline", [""]);
});

test("behind a token, it works with the login in its address", async (t) => {
  const token = "a-token-for-this-test";
  const { url, round } = await startServed(t, { server: { ...ANY_PORT, token } });
  await round();
  const { shows } = await open(t, url.replace("//", `//operator:${token}@`));
  await shows("h1", /^No problems found$/);
});

test("a chart gives the value and time under the pointer, and a queue opens to its history by keyboard", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs", ready: 1111 }] });
  const { url, round } = await startServed(t, { interval: "15s", brokers: [node.config] });
  for (let rounds = 0; rounds < 3; rounds++) {
    await round();
    node.traffic.flow("jobs", 1111);
  }
  const { page, faults, shows } = await open(t, url, { timezoneId: "Asia/Kolkata" });
  await shows(".legend >> nth=0", /^3,333 ready0 unacked$/);
  await page.hover(".u-over >> nth=0");
  await shows(".legend >> nth=0", /^2,222 ready0 unackedat 05:30:30$/);

  await page.focus("#search");
  await shows(DEEPEST, /jobs/);
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await shows("dialog[open] .legend >> nth=0", /^3,333 depth/);
  for (const key of ["Tab", "Home"]) await page.keyboard.press(key);
  await shows("dialog .legend >> nth=0", /^1,111 depth.*at 05:30:15$/);
  await page.keyboard.press("Escape");
  await eventually(() => assert.equal(page.url(), url));
  assert.equal(await page.locator(":focus").textContent(), "jobs");
  assert.deepEqual(faults, []);
});

test("selected text, focus and scroll outlive updates that change the figures and the order", async (t) => {
  const queues = ["first", "second", "third"].map((name, index) => ({ name, ready: 30 - index, consumers: 0 }));
  const node = await startLavinmqSimulator(t, { queues });
  const { url, round } = await startServed(t, {
    brokers: [node.config],
    checks: { QueueWithoutConsumers: { for: "0s" } },
  });
  await round();
  const { page, lists, shows } = await open(t, url, { viewport: { width: 900, height: 400 } });
  await lists(DEEPEST, ["first", "second", "third"]);
  await page.locator("#rankings a", { hasText: "third" }).evaluate((link) => link.focus());
  const state = () => page.evaluate(() => [String(getSelection()), document.activeElement.textContent, scrollY > 0]);
  await page.locator(".subject p", { hasText: "third" }).evaluate((line) => getSelection().selectAllChildren(line));

  node.traffic.flow("third", 1000);
  await round();
  await lists(DEEPEST, ["third", "first", "second"]);
  await shows(".subject >> nth=0", /third.* 1,028 ready/);
  assert.deepEqual(await state(), ["Queue third in vhost / has 1,028 ready and no consumer History", "third", true]);
});

test("a pending check says when it will fire, names its culprit when it does, and leaves an incident", async (t) => {
  const name = "long.".repeat(30);
  const holders = [{ name: MARKUP, user: "shop", address: "10.0.4.17:51234", unacked: 685 }];
  const node = await startRabbitmqSimulator(t, { queues: [{ name, ready: 15, unacked: 685, holders }] });
  const checks = { QueueStuck: { threshold: "2s", for: "10s" } };
  const { url, round } = await startServed(t, { brokers: [node.config], checks });
  const play = async (rounds) => {
    while (rounds-- > 0) await round();
  };
  await play(6);
  const { page, faults, shows, lists } = await open(t, url);
  await shows(".waiting li", /^pendingQueueStuck.*for \d s, fires in \d s/);
  await lists("h1, .node .state", ["1 pending", "1 pending"]);
  await lists(".subject .label .name", [name]);

  await play(10);
  await shows(".present .culprits", /<img src=x.*holds 685 unacknowledgeduser shop · 10.0.4.17:51234/);
  Object.assign(node.traffic.queue(name), { ready: 0, unacked: 0 });
  await play(2);
  await shows("h1", /^No problems found$/);
  await page.click("#incidents a");
  await shows("dialog[open]", /QueueStuck on rabbit-1.*holds 685.*The queue's messages.*stopped firing/s);
  await page.click("text=As text");
  await shows("body", /^Incident \S+: QueueStuck \(warning\) on rabbit-1/);
  assert.deepEqual(
    faults.filter((fault) => !/favicon|404/.test(fault)),
    [],
  );
});

test("with many brokers those in trouble come first, and a peer's nodes are shown until it is marked silent", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const troubled = await startRabbitmqSimulator(t, { alarm: "disk" });
  const distant = await startLavinmqSimulator(t, { name: "distant", queues: [{ name: "far", ready: 50 }] });
  const peer = await startServed(t, { brokers: [distant.config] });
  const brokers = Array.from({ length: 200 }, (_, index) => ({
    ...node.config,
    node: `mq-${index}`,
    management: undefined,
  }));
  const { url, round } = await startServed(t, { brokers: [...brokers, troubled.config], peers: [peer.url] });
  await peer.round();
  await round();
  const { page, faults, shows } = await open(t, url);
  await shows(".node h3", /^rabbit-1\nmq-0\n/);
  await shows("#brokers summary", /^194 more that are healthy$/);
  await shows("#rankings a + .quiet >> nth=0", /distant$/);
  assert.ok((await page.locator("time-chart").count()) <= 24);

  await peer.server.close();
  await round();
  await shows(".node", /^distantunknownSilent.*Its gateway last answered/m);
  await shows("#rankings .unseen", /distant/);
  assert.deepEqual(faults, []);
});

test("text has enough contrast in light and dark, and a phone needs no sideways scrolling", async (t) => {
  const node = await startRabbitmqSimulator(t, {
    alarm: "disk",
    queues: [{ name: "w".repeat(255), ready: 123_456_789_012 }],
  });
  const { url, round } = await startServed(t, { brokers: [node.config] }, {});
  await round();
  const { page, shows } = await open(t, url, { viewport: { width: 360, height: 740 } });
  await shows(DEEPEST, /w{255}/);
  for (const summary of await page.locator("summary").all()) await summary.click();
  for (const cell of await page.locator("td:not(:empty), .chart").all()) assert.ok(await cell.isVisible());
  assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), 360);

  const backgrounds = [];
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const [[background], colours] = await Promise.all(
      [
        ["html", "background-color"],
        ["main *", "color"],
      ].map(([selector, property]) =>
        page
          .locator(selector)
          .evaluateAll((nodes, name) => nodes.map((node) => String(node.computedStyleMap().get(name))), property),
      ),
    );
    for (const colour of new Set(colours)) assert.ok(contrast(colour, background) >= 4.5, `${colour} on ${background}`);
    backgrounds.push(luminance(background));
  }
  assert.ok(backgrounds[0] > 0.8 && backgrounds[1] < 0.05);
});

/** As WCAG 2 defines them, for a colour written `rgb(r, g, b)`. */
function luminance(colour) {
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.match(/\d+/g).map((byte) => linear(byte / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function contrast(...colours) {
  const [darker, lighter] = colours.map(luminance).sort((a, b) => a - b);
  return (lighter + 0.05) / (darker + 0.05);
}
