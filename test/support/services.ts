/** Stand-ins for the services that notifications go to. Each refuses what its documentation says that it refuses. */
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { defer, eventually, serve } from "../../tools/rig/basics.js";

export const ROUTING_KEY = "0123456789abcdef0123456789abcdef";
export const TOKEN = "XXXXsecretXXXXtokenXXXX0";

const RULES = {
  slack: {
    path: `/services/T000/B000/${TOKEN}`,
    answer: [200, "ok"],
    check({ text, blocks: all }) {
      assert.ok(all.length <= 50);
      // Only links may be Markdown.
      for (const element of all.flatMap(({ elements = [] }) => elements))
        assert.match(element.text, /^<https?:[^<>| ]+\|[A-Za-z ]+>$/);
      const blocks = all.filter(({ type }) => type !== "context");
      for (const block of blocks) {
        assert.equal(block.text.type, "plain_text");
        assert.ok(block.text.text.length > 0 && block.text.text.length <= (block.type === "header" ? 150 : 3000));
      }
      for (const one of [text, ...blocks.map((block) => block.text.text)]) {
        assert.doesNotMatch(one, /[<>]|&(?!amp;|lt;|gt;)/);
        assert.ok(one.isWellFormed());
      }
    },
  },
  teams: {
    path: `/workflows/1/triggers/manual/paths/invoke?api-version=1&sv=1.0&sig=${TOKEN}`,
    answer: [202, ""],
    check({ type, attachments: [{ contentType, content }] }, bytes) {
      assert.ok(bytes <= 28 * 1024);
      assert.deepEqual([type, contentType], ["message", "application/vnd.microsoft.card.adaptive"]);
      assert.deepEqual([content.type, content.version], ["AdaptiveCard", "1.2"]);
      // Any other element would render Markdown.
      for (const block of content.body)
        assert.deepEqual([block.type, block.inlines[0].type], ["RichTextBlock", "TextRun"]);
    },
  },
  pagerduty: {
    path: "/v2/enqueue",
    answer: [202, '{"status":"success"}'],
    check({ routing_key, event_action, dedup_key, payload }, bytes) {
      assert.ok(bytes <= 512 * 1024);
      assert.equal(routing_key, ROUTING_KEY);
      assert.ok(dedup_key.length <= 255);
      if (event_action === "resolve") return;
      assert.equal(event_action, "trigger");
      assert.ok(payload.source && payload.summary.length <= 1024);
      assert.match(payload.severity, /^(critical|error|warning|info)$/);
    },
  },
  webhook: {
    path: `/hook/${TOKEN}`,
    answer: [200, ""],
    check({ version, status, alerts }) {
      assert.equal(version, "4");
      assert.equal(status, alerts.some((alert) => alert.status === "firing") ? "firing" : "resolved");
      for (const { fingerprint } of alerts) assert.match(fingerprint, /^[\da-f]{16}$/);
    },
  },
  alertmanager: { path: "/api/v2/alerts", answer: [200, ""], check: (alerts) => assert.ok(Array.isArray(alerts)) },
};

/** Throws if a service of this type would refuse the body. */
export function checkBody(type, body) {
  RULES[type].check(body, Buffer.byteLength(JSON.stringify(body)));
}

/**
 * `config` is the entry under `notify`, and `taken` has the bodies that were accepted. While `intercept` is set, it gets
 * each response and body first, and returns whether it has dealt with them. A breach of the rules fails the test.
 */
export async function startService(t, type, settings = {}) {
  const { path, answer } = RULES[type];
  const service = { taken: [], attempts: 0, intercept: undefined };
  const breaches = [];
  const origin = await serve(t, async (request, response) => {
    const body = JSON.parse(await text(request));
    service.attempts++;
    // A gateway on a fake clock would take the real time for a skewed clock.
    response.sendDate = false;
    if (service.intercept?.(response, body)) return;
    try {
      assert.deepEqual([request.url, request.headers["content-type"]], [path, "application/json"]);
      checkBody(type, body);
    } catch (error) {
      breaches.push(error);
      return void response.writeHead(400).end("invalid_payload");
    }
    service.taken.push(body);
    response.writeHead(answer[0]).end(answer[1]);
  });
  defer(t, () => assert.deepEqual(breaches, []));
  const url = type === "alertmanager" ? origin : origin + path;
  return Object.assign(service, {
    config: { type, url, ...(type === "pagerduty" && { routing_key: ROUTING_KEY }), ...settings },
    /** Waits until exactly this many have been taken, and returns the last. */
    took: (count, timeoutMs) =>
      eventually(() => {
        assert.equal(service.taken.length, count);
        return service.taken.at(-1);
      }, timeoutMs),
  });
}
