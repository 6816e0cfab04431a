/** Drives the status page in Chromium. One browser serves all the tests of a file. */
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { chromium } from "playwright-core";
import { startServer } from "../../src/server/server.js";
import { defer, eventually } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import { startGateway } from "./gateway.js";
import { ANY_PORT } from "./server.js";

const OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
const WAIT_MS = 60_000;

let browser;
before(async () => (browser = await chromium.launch({ executablePath: program("chromium"), args: OFFLINE })));
after(() => browser?.close());

/** A gateway and its server. On the default fake clock, the gateway collects only when `round` or `rounds` is called. */
export async function startServed(t, settings, options = { exporter: false }) {
  const running = await startGateway(t, { interval: "1s", server: ANY_PORT, ...settings }, options);
  const server = await startServer(running.gateway, running.gateway.config.server, running.log);
  defer(t, server.close);
  async function rounds(count, beforeEach = () => {}) {
    for (let done = 0; done < count; done++) {
      beforeEach();
      await running.round();
    }
  }
  return { ...running, url: `${server.url}/`, server, rounds };
}

/**
 * Opens a page. `faults` collects script errors, violations of the content security policy, and requests to any other
 * address than the page's. `shows` and `lists` wait until the elements that match a selector have the given texts.
 */
export async function openPage(t, url, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(WAIT_MS);
  defer(t, () => page.close());
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });
  page.on("request", (request) => request.url().startsWith(url.replace(/#.*/, "")) || faults.push(request.url()));
  await page.goto(url);
  const texts = (selector) => page.locator(selector).allTextContents();
  const shows = (selector, pattern) =>
    eventually(async () => assert.match((await texts(selector)).join("\n"), pattern), WAIT_MS);
  const lists = (selector, expected) =>
    eventually(async () => assert.deepEqual(await texts(selector), expected), WAIT_MS);
  const go = (hash) => page.evaluate((to) => void (location.hash = to), hash);
  return { page, faults, shows, lists, go };
}
