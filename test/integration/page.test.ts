/** The status page in Chromium, against simulated brokers. page-rabbitmq.test.ts uses a real cluster. */
import assert from "node:assert/strict";
import { request as forward } from "node:http";
import { test } from "node:test";
import { silenceLink } from "../../src/model/page-links.js";
import { systemClock } from "../../src/runtime/clock.js";
import { startFleet } from "../../tools/demo/fleet.js";
import { defer, eventually, serve } from "../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../tools/simulators/lavinmq.js";
import { startRabbitmqSimulator } from "../../tools/simulators/rabbitmq.js";
import { queue as solaceQueue, startSolace } from "../../tools/simulators/solace/simulator.js";
import { openPage, startServed } from "../support/browser.js";
import { ANY_PORT, ask } from "../support/server.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>&amp;</b>`;
const QUEUES = "td .queue";
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };
const AT_ONCE = { QueueWithoutConsumers: { for: "0s" } };

test("the overview shows each broker's role, charts and events, and follows a failure without a reload", async (t) => {
  const fleet = await startFleet(t);
  const topic = { time: "2027-01-01T00:00:00+00:00", client: "app-1", username: "app", vpn: "markets", topic: MARKUP };
  fleet.solace[0].state.unmatchedTopics.push(topic);
  const ticker = setInterval(() => fleet.advance(0.2), 200);
  defer(t, () => clearInterval(ticker));
  const refusing = await serve(t, (_, response) => response.writeHead(503).end());
  const { gateway, url } = await startServed(
    t,
    { ...fleet.config, checks: { BrokerDown: { for: "0s" } } },
    { clock: systemClock, exporter: { endpoint: refusing } },
  );
  await gateway.start();
  const { page, faults, shows, lists, go } = await openPage(t, url);

  await lists(".node h3", ["lavinmq-1", "lavinmq-2", "rabbit-1", "solace-a", "solace-b", "Host"]);
  await lists(".role", ["leader", "follower", "standalone", "active", "standby"]);
  await shows(".node:first-child .legend", /\d ready.*\n.*\d published.*\n.*\d ms write/);
  await shows(".node:last-child .legend", /\d% user.*% iowait.*% steal/);
  await lists("#topics td:first-child .name", [MARKUP]);
  fleet.log(fleet.lavinmq[0], `INFO lmq.amqp.connection_factory Authentication failure for user "${MARKUP}"`);
  await shows("#events", /\d\d:\d\d:\d\dlavinmq-1authentication_failed.*for user "<img/);

  await page.click(".unjudged summary");
  fleet.rabbitmq.down = true;
  await shows(".problems > li >> nth=0", /^criticalBrokerDownrabbit-1.*Related.*ECONNRESET/);
  await shows("h1", /^\d critical/);
  await shows(".node:nth-child(3) .state", /^Not answering$/);
  await shows("#queues .callout", /^The queues of rabbit-1 cannot be seen now\. The broker is not answering/);
  await shows(".problems > li", /Cannot exportotlp/);
  assert.ok(await page.locator(".unjudged li").first().isVisible(), "an opened list stays open");

  await go("#sources");
  await shows("#exporters", /no delivery since the gateway started.*503.*B, \d+ s old/);
  await shows("#sources", /rabbit-1 metrics.*ECONNRESET/);
  assert.equal(await page.locator("#sources .state.ok", { hasText: "rabbit-1" }).count(), 0);
  fleet.rabbitmq.down = false;
  await shows("#sources", /rabbit-1 metricsLast failed .* ago: .*ECONNRESET/);
  assert.deepEqual(faults, []);
});

test("names that look like HTML stay text in every view, and a right-to-left name keeps its place", async (t) => {
  const holders = [{ name: MARKUP, user: "مستخدم", address: "10.0.4.17:51234", unacked: 5 }];
  const queues = [{ name: MARKUP, vhost: "<i>", ready: 9, unacked: 5, holders }, { name: "plain" }];
  const node = await startRabbitmqSimulator(t, { queues });
  const checks = { QueueStuck: { threshold: "2s", for: "0s" } };
  const { url, rounds } = await startServed(t, { brokers: [node.config], checks, owners: [{ team: "<i>" }] });
  await rounds(12);
  const { page, faults, shows, lists, go } = await openPage(t, url);
  const assertNoMarkup = async () => {
    assert.equal(await page.locator("main img, main i, main b:not(.legend b), dialog img, dialog b").count(), 0);
    assert.match(await page.title(), /Brokerscope$/);
  };

  await shows(".problems > li >> nth=0", /QueueStuck.*<img src=x onerror=.*<b>&amp;<\/b>/);
  await shows(".culprits .quiet", /^user مستخدم · 10.0.4.17:51234$/);
  const [user, address] = await Promise.all(
    [0, 1].map((at) => page.locator(".culprits .quiet bdi").nth(at).boundingBox()),
  );
  assert.ok(user.x < address.x);
  await assertNoMarkup();

  await page.keyboard.press("/");
  await lists(QUEUES, [MARKUP, "plain"]);
  await page.keyboard.type("<B>&AMP");
  await lists(QUEUES, [MARKUP]);
  await page.click(QUEUES);
  await lists("h1 .name, .box.queue strong, .box.consumer strong, #consumers td .name", [
    MARKUP,
    MARKUP,
    MARKUP,
    MARKUP,
  ]);
  await page.click(".actions button");
  await shows("dialog", /queue=<img src=x/);
  await assertNoMarkup();
  await page.keyboard.press("Escape");
  await page.click("#incidents td a");
  await shows("#course", /<img src=x/);
  await assertNoMarkup();
  await go("#audit");
  await shows("#view", /Team <i>.*<img src=x/);
  await assertNoMarkup();
  assert.deepEqual(faults, []);
});

test("a Solace topic endpoint is marked as one, and has a page of its own", async (t) => {
  const [queues, topicEndpoints] = [1, 2].map((depth) => [solaceQueue("orders", { depth })]);
  const { config } = await startSolace(t, { queues, topicEndpoints });
  const { url, round } = await startServed(t, { brokers: [{ ...config, node: "a" }] });
  await round();
  const { page, lists, shows } = await openPage(t, `${url}#queues`);
  await lists("td.wide .quiet", ["topic endpoint · default · a", "default · a"]);
  await page.click(QUEUES);
  await shows(".title", /^ordersTopic endpoint · vhost default · Solace a/);
  await shows(".verdict", /\b2 messages/);
});

test("a check without its input is shown as unjudged, with what it needs", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const { url, round } = await startServed(t, { brokers: [{ ...node.config, management: undefined }] });
  await round();
  const { shows } = await openPage(t, url);
  await shows("h1", /^No problems found$/);
  await shows(".unjudged li", /^unjudgedQueueClosedlavinmq-1.*management/m);
});

test("with 100,000 queues the list searches, sorts, filters and pages, and the page stays small", async (t) => {
  const queues = Array.from({ length: 100_000 }, (_, index) => ({ name: `tenant.${index}`, ready: index }));
  const node = await startLavinmqSimulator(t, { queues: [...queues, { name: "tenant", vhost: "shop" }] });
  const brokers = [{ ...node.config, management: undefined, timeout: "2m" }];
  const { url, rounds } = await startServed(t, { brokers, owners: [{ team: "sevens", queues: ["*7777"] }] });
  await rounds(3, () => node.traffic.flow("tenant.4242", 600));
  const { page, faults, shows, lists } = await openPage(t, `${url}#queues`);

  await shows("h1", /^Queues 100,001$/);
  await shows(QUEUES, /^tenant.99999\ntenant.99998\n/);
  await page.click("text=Next page");
  await shows(QUEUES, /^tenant.99949\n/);
  await page.selectOption("[aria-label=Order]", "growth");
  await shows(QUEUES, /^tenant.4242\n/);
  await page.click("th >> text=Depth");
  await page.fill("#search", "tenant");
  await shows(QUEUES, /^tenant\ntenant.99999\n/);
  await page.selectOption("[aria-label=Team]", "sevens");
  await shows(".extent", /^10 queues that match/);
  await page.reload();
  await shows(QUEUES, /^tenant.97777\n/);
  assert.equal(await page.inputValue("#search"), "tenant");
  await page.selectOption("[aria-label=Team]", "");
  await page.selectOption("[aria-label=Vhost]", "shop");
  await lists(QUEUES, ["tenant"]);
  await page.selectOption("[aria-label=State]", "backlog");
  await shows(".queues", /^No queue matches\.$/);

  const sizes = await page.evaluate(() =>
    performance
      .getEntriesByType("resource")
      .filter(({ name }) => name.includes("/api/"))
      .map((entry) => entry.decodedBodySize),
  );
  assert.ok(Math.max(...sizes) < 50_000);
  assert.deepEqual(faults, []);
});

test("under a proxy's prefix the page works, says when it gets no answer or a 401, and recovers", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const { url, round } = await startServed(t, { brokers: [node.config] });
  await round();
  let fault;
  const proxy = await serve(t, (request, response) => {
    if (fault === "down") return request.socket.destroy();
    if (fault === "login") return response.writeHead(401).end();
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    forward(url + request.url.replace("/mq/", ""), relay)
      .on("error", () => response.destroy())
      .end();
  });
  const { page, faults, shows, lists } = await openPage(t, `${proxy}/mq/#queues`);
  await lists(QUEUES, ["jobs"]);

  fault = "down";
  await shows("#offline", /^The gateway is not answering\. What you see is from \d\d:/);
  assert.match(await page.title(), /^Not answering/);
  assert.match(await page.locator("main").evaluate((main) => getComputedStyle(main).filter), /grayscale/);
  await page.fill("#search", "job");
  await shows(".failed", /^This cannot be shown: the gateway is not answering\.$/);
  await lists(QUEUES, []);
  fault = "login";
  await shows("#offline", /^The gateway does not accept your login\./);
  fault = undefined;
  await lists("#offline", [""]);
  await lists(QUEUES, ["jobs"]);
  assert.deepEqual(faults, []);
});

test("behind a token, the page works with the login in its address", async (t) => {
  const token = "a-token-for-this-test";
  const { url, round } = await startServed(t, { server: { ...ANY_PORT, token } });
  await round();
  const { shows, page } = await openPage(t, url.replace("//", `//operator:${token}@`));
  await shows("h1", /^No problems found$/);
  await shows("#brokers", /No broker is configured/);
  await page.keyboard.press("/");
  await page.keyboard.type("jobs");
  await shows(".queues", /^No queue matches/);
});

test("an address of a section scrolls to it, and an address of nothing says so", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const { url, round } = await startServed(t, { brokers: [node.config] });
  await round();
  const { page, faults, shows, go } = await openPage(t, `${url}#brokers`, { viewport: { width: 900, height: 300 } });
  await shows(QUEUES, /jobs/);
  await eventually(async () => assert.ok(Math.abs((await page.locator("#brokers").boundingBox()).y) < 80));
  for (const [hash, heading] of [
    ["#queue?name=gone", "Queue not found"],
    ["#incident?id=gone", "Incident not found"],
    ["#broker?key=gone", "Broker not found"],
    ["#gone", "Page not found"],
    ["#source=lavinmq%2Flavinmq-1&vhost=%2F&queue=jobs", "jobs"],
  ]) {
    await go(hash);
    await shows("h1", new RegExp(`^${heading}$`));
  }
  assert.deepEqual(faults, []);
});

test("a chart's reading follows the mouse, a finger and the arrow keys, and stays through updates", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const { url, rounds } = await startServed(t, { interval: "15s", brokers: [node.config] });
  const grow = () => node.traffic.flow("jobs", 1111);
  await rounds(3, grow);
  const { page, faults, shows } = await openPage(t, url, { timezoneId: "Asia/Kolkata", hasTouch: true });
  const LEGEND = ".legend >> nth=0";
  await shows(LEGEND, /^3,333 ready0 unacked$/);
  await page.hover(".u-over >> nth=0");
  await shows(LEGEND, /^2,222 ready0 unackedat 05:30:30/);
  await page.dblclick(".legend b >> nth=0");
  await rounds(2, grow);
  await shows("td.number", /5,555/);
  await shows(LEGEND, /^2,222 ready0 unackedat 05:30:30/);
  assert.equal(await page.evaluate(() => String(getSelection())), "2,222");
  await page.click(".legend button");
  await shows(LEGEND, /^5,555 ready0 unacked$/);

  const { x, y, width } = await page.locator(".u-over").first().boundingBox();
  const touch = await page.context().newCDPSession(page);
  for (const [type, share] of [["touchStart", 0.9], ["touchMove", 0.6], ["touchMove", 0.25], ["touchEnd"]])
    await touch.send("Input.dispatchTouchEvent", {
      type,
      touchPoints: share ? [{ x: x + share * width, y: y + 20 }] : [],
    });
  await shows(LEGEND, /^2,222 ready0 unackedat 05:30:30/);

  await page.focus("a:has(.queue)");
  await page.keyboard.press("Enter");
  await shows(".legend", /5,555 depth/);
  await page.focus("[aria-label^=Depth]");
  for (const key of ["Home", "ArrowRight"]) await page.keyboard.press(key);
  await shows(".legend", /2,222 depth.*at 05:30:30/);
  await page.keyboard.press("Escape");
  await shows(".legend", /5,555 depth/);
  assert.deepEqual(faults, []);
});

test("selected text, focus and scroll outlive updates that change figures, order, and pending to firing", async (t) => {
  const queues = ["first", "second", "third"].map((name, index) => ({ name, ready: 30 - index, consumers: 0 }));
  const node = await startLavinmqSimulator(t, { queues });
  const { url, rounds } = await startServed(t, {
    brokers: [node.config],
    checks: { QueueWithoutConsumers: { for: "5s" } },
  });
  await rounds(2);
  const { page, lists, shows } = await openPage(t, url, { viewport: { width: 1000, height: 300 } });
  await lists(QUEUES, ["first", "second", "third"]);
  await shows("h1", /^1 pending$/);
  await page.locator("#queues a", { hasText: "third" }).evaluate((link) => link.focus());
  await page.locator(".summary", { hasText: "third" }).evaluate((line) => getSelection().selectAllChildren(line));

  node.traffic.flow("third", 1000);
  await rounds(6);
  await lists(QUEUES, ["third", "first", "second"]);
  await shows("h1", /^1 warning$/);
  const [selected, ...rest] = await page.evaluate(() => [
    String(getSelection()),
    document.activeElement.textContent,
    scrollY > 0,
  ]);
  assert.match(selected, /^Queue third .* 1,028 .*consumer$/);
  assert.deepEqual(rest, ["third", true]);
});

test("an alert is pending, fires with its culprit, is unconfirmed while the broker is down, and ends in an incident", async (t) => {
  const name = "long.".repeat(30);
  const holders = [{ name: "mailer", user: "shop", address: "10.0.4.17:51234", unacked: 685 }];
  const node = await startRabbitmqSimulator(t, { queues: [{ name, ready: 15, unacked: 685, holders }] });
  const checks = { QueueStuck: { threshold: "2s", for: "10s" } };
  const { url, rounds } = await startServed(t, { brokers: [node.config], checks });
  await rounds(6);
  const { page, faults, shows, lists } = await openPage(t, url);
  await shows(".problems > li", /^pendingQueueStuck.*for \d s, fires in \d+ s/);
  await lists("h1, .node .state", ["1 pending", "1 pending"]);
  await lists(".subject .label .name", [name]);

  await rounds(12);
  await shows(".warning .culprits", /mailerholds 685 unacknowledgeduser shop · 10.0.4.17:51234/);
  node.down = true;
  await rounds(5);
  await shows(".problems", /QueueStuck.*unconfirmed/);
  node.down = false;
  Object.assign(node.traffic.queue(name), { ready: 0, unacked: 0, holders: [] });
  await rounds(8);
  await shows("h1", /^No problems found$/);
  await shows("#incidents tr", /QueueStuck.*at least \d+ s.*Resolved/);
  await page.click("#incidents a >> text=QueueStuck");
  await shows(
    "#view",
    /^QueueStuck on rabbit-1.*It ended between .* while the gateway could not check it.*holds 685.*Depth/s,
  );
  await page.click("text=As text");
  await shows("body", /^Incident \S+: QueueStuck \(warning\) on rabbit-1/);
  assert.deepEqual(
    faults.filter((fault) => !/favicon/.test(fault)),
    [],
  );
});

test("an alert is silenced by keyboard with a duration and a comment, and the silence is listed and ended", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: ["a", "b"].map((name) => ({ name, ready: 9, consumers: 0 })) });
  const { url, rounds, clock } = await startServed(t, { brokers: [node.config], checks: AT_ONCE });
  await rounds(2);
  const { page, faults, shows, lists, go } = await openPage(t, url);
  await page.press(".subject:has-text('Queue a') button", "Enter");
  await shows("#silence-coverage", /^This matches 1 open alert,/);
  await page.selectOption("[name=minutes]", "4 hours");
  await page.keyboard.type(`deploy ${MARKUP}`);
  await page.keyboard.press("Tab");
  await page.keyboard.type("kim\n");
  await lists("dialog[open] #silence-error", []);
  await shows(".subject:has-text('Queue a')", /^silenced .*Silenced by kim until .*: deploy <img/);
  await shows("h1", /^1 warning$/);
  const [silence] = (await ask(`${url}api/v2/silences`)).json();
  assert.ok(Math.abs(Date.parse(silence.endsAt) - clock.now() - 4 * 3_600_000) < 120_000);

  await go(silenceLink("", { alertname: "QueueWithoutConsumers", queue: "b" }));
  await page.uncheck("[value=queue]");
  await shows("#silence-coverage", /^This matches 2 open alerts,/);
  assert.equal(await page.inputValue("[name=author]"), "kim");
  await page.fill("[name=comment]", "both");
  await page.route("**/api/v2/silences", (route) =>
    route.request().method() === "POST" ? route.fulfill({ status: 400, json: "too many silences" }) : route.continue(),
  );
  await page.click("[name=add]");
  await shows("#silence-error", /^The silence was not added: too many silences\./);
  await page.unrouteAll();
  await page.click("[name=add]");
  await shows("#headline", /^1 silenced$/);
  await shows("tbody tr", /^alertname=QueueWithoutConsumerskim: bothin force2 alerts/);
  await page.click("tr:has-text('both') >> text=End silence");
  await shows("#headline", /^1 warning$/);
  await shows(".expired summary", /^1 silence that ended$/);
  assert.deepEqual(faults, []);
});

test("a failover is named on the new leader, and is in the timeline", async (t) => {
  const first = await startLavinmqSimulator(t, {
    name: "mq-1",
    followers: [{ id: "9pc50i" }],
    queues: [{ name: "jobs" }],
  });
  const second = await startLavinmqSimulator(t, { name: "mq-2", leading: false, traffic: first.traffic });
  const brokers = [first, second].map(({ config }) => ({ ...config, cluster: "orders" }));
  const { url, rounds } = await startServed(t, { brokers });
  await rounds(3);
  Object.assign(first, { down: true, leading: false });
  await rounds(5);
  second.leading = true;
  await rounds(3);
  const { faults, shows, lists, go } = await openPage(t, url, { timezoneId: "UTC" });
  await lists(".role", ["was leader", "leader"]);
  await shows(".tenure", /^Leader since 00:00:\d\d, took over from mq-1$/);
  await lists("#queues .callout", []);
  await go("#changes?kind=role");
  await shows(".change >> nth=0", /mq-2.*mq-1/);
  assert.deepEqual(faults, []);
});

test("with many brokers those in trouble come first, and a peer's part is shown until it is said to be missing", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "jobs" }] });
  const troubled = await startRabbitmqSimulator(t, { alarm: "disk" });
  const distant = await startLavinmqSimulator(t, {
    name: "distant",
    queues: [{ name: "far", ready: 50, consumers: 0 }],
  });
  const peer = await startServed(t, { brokers: [distant.config], checks: AT_ONCE });
  const brokers = Array.from({ length: 40 }, (_, index) => ({
    ...node.config,
    node: `mq-${index}`,
    timeout: "2m",
    management: undefined,
  }));
  const { url, round } = await startServed(t, { brokers: [...brokers, troubled.config], peers: [peer.url] });
  await peer.rounds(2);
  await round();
  const { page, faults, shows, go } = await openPage(t, url);
  await shows(".node h3", /^rabbit-1\ndistant\nmq-0\n/);
  await shows("#brokers summary", /^34 more that are healthy$/);
  await shows("#queues td.wide >> nth=0", /^far QueueWithoutConsumers.*distant$/);
  assert.ok((await page.locator("time-chart").count()) <= 24);
  await page.click("#incidents a >> text=QueueWithoutConsumers");
  await shows("h1", /^QueueWithoutConsumers on distant$/);

  await peer.server.close();
  await round();
  await go("#overview");
  await shows(".node", /^distantwas standaloneSilent.*has not answered since/m);
  await shows("#queues .callout", /^The queues of distant cannot be seen now/);
  await shows("#incidents .callout", /^The incidents of distant are missing/);
  await shows("#changes .callout", /^The changes of distant are missing/);
  await go("#queue?name=far");
  await shows("h1", /^Queue cannot be seen$/);
  assert.deepEqual(faults, []);
});

test("every view has enough contrast in light and dark, and fits a phone", async (t) => {
  const name = "w".repeat(255);
  const holders = [1, 2, 3].map((at) => ({ name: name + at, user: name, address: `10.0.0.${at}:1`, unacked: 1 }));
  const node = await startRabbitmqSimulator(t, {
    alarm: "disk",
    queues: [{ name, ready: 123_456_789_012, unacked: 3, holders }],
  });
  const { url, rounds } = await startServed(t, { brokers: [node.config], owners: [{ team: name }] }, {});
  await rounds(3);
  const { page, faults, shows, go, lists } = await openPage(t, url, PHONE);
  const styles = (selector, property) =>
    page
      .locator(selector)
      .evaluateAll((nodes, key) => nodes.map((node) => String(node.computedStyleMap().get(key))), property);

  const backgrounds = [];
  for (const view of [
    "overview",
    "queues",
    `queue?name=${name}`,
    "incidents",
    "changes",
    "audit",
    "silences",
    "gateway",
  ]) {
    await go(`#${view}`);
    await shows("#tabs [aria-current]", new RegExp(`^${view.slice(0, 5)}`, "i"));
    await lists(".loading", []);
    for (const summary of await page.locator("summary").all()) await summary.click();
    for (const cell of await page.locator("td:not(:empty), .chart, .box").all()) assert.ok(await cell.isVisible());
    const overflowing = await page
      .locator("html, flow-diagram")
      .evaluateAll((nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).length);
    assert.equal(overflowing, 0, view);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      const [background] = await styles("html", "background-color");
      for (const colour of new Set(await styles("main :not(svg *)", "color")))
        assert.ok(contrast(colour, background) >= 4.5, `${view}: ${colour} on ${background}`);
      backgrounds.push(luminance(background));
    }
  }
  assert.ok(backgrounds[0] > 0.8 && backgrounds[1] < 0.05);
  assert.deepEqual(faults, []);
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
