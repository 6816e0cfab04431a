/**
 * The steps of `init` that set up the peer gateways, a metrics backend and notifiers. Each step returns top-level keys
 * of the configuration.
 */
import { randomBytes } from "node:crypto";
import { initFailed, say, type Answers } from "./answers.js";
import { testExporter, testNotifier, testPeer } from "./connection-tests.js";
import { DraftSecret, type Draft } from "./draft.js";

const PORT = 9464;

/**
 * Maps the command-line flag for each kind of backend, such as `--remote-write`, to the exporter's `type` in the
 * configuration.
 */
const BACKENDS = { otlp: "otlp", "remote-write": "prometheus_remote_write" };
/**
 * The one configuration key that each type of notifier needs, with the prompt that asks for its value. All values but
 * Alertmanager's url are secrets.
 */
const NOTIFIERS = {
  slack: { key: "url", title: "Slack webhook url", secret: true },
  teams: { key: "url", title: "Teams workflow url", secret: true },
  pagerduty: { key: "routing_key", title: "PagerDuty integration key", secret: true },
  alertmanager: { key: "url", title: "Alertmanager url", secret: false },
  webhook: { key: "url", title: "Webhook url", secret: true },
};

/** The name under which commander stores a flag such as `--remote-write`. */
const flagOf = (kind: string): string => kind.replace(/-(.)/, (_, letter: string) => letter.toUpperCase());

export function askForPeers(answers: Answers): Promise<{ peers?: string[]; server?: Draft; cluster?: string }> {
  return answers.untilItWorks(async () => {
    const list = await answers.get(
      "peer",
      "Host names of the cluster's nodes, separated by spaces (empty for a single node)",
    );
    const peers = list
      .split(/[\s,]+/)
      .filter(Boolean)
      .map(peerUrl);
    if (peers.length === 0 && !answers.has("token") && !answers.has("cluster")) return {};
    const cluster = (await answers.get("cluster", "The cluster's name, the same on every node")) || undefined;
    const given = await answers.get("token", "The token of the other nodes' gateways (empty on the first node)", {
      secret: true,
    });
    if (peers.length === 0) return { cluster, server: given ? { token: new DraftSecret("token", given) } : undefined };
    const token = new DraftSecret("token", given || randomBytes(24).toString("base64url"));
    for (const url of peers) await testPeer(url, token);
    return { peers, cluster, server: { listen: `:${PORT}`, token } };
  });
}

function peerUrl(given: string): string {
  return given.includes("://") ? given : `http://${/:\d+$/.test(given) ? given : `${given}:${PORT}`}`;
}

export async function askForBackend(answers: Answers): Promise<Draft> {
  const exporters = await askForEach(answers, "Backend for the metrics", BACKENDS, async (kind, type) => {
    const endpoint = await answers.get(flagOf(kind), "The backend's url");
    const username = await answers.get("backendUsername", "User for basic authentication (empty for none)");
    const text = await answers.get("backendSecret", username ? "Password" : "Bearer token (empty for none)", {
      secret: true,
    });
    const secret = text ? new DraftSecret(`${kind}-secret`, text) : undefined;
    const exporter = { type, endpoint, ...(username ? { username, password: secret } : { bearer_token: secret }) };
    await testExporter(exporter);
    say("The backend accepts metrics.");
    return exporter;
  });
  return { exporters };
}

export async function askForNotifiers(answers: Answers): Promise<Draft> {
  const notify = await askForEach(answers, "Where to send alerts", NOTIFIERS, async (type, { key, title, secret }) => {
    const value = await answers.get(type, title, { secret });
    const notifier = { type, [key]: secret ? new DraftSecret(type, value) : value };
    await testNotifier(notifier);
    say(`A test message was sent to ${type}.`);
    return notifier;
  });
  return { notify };
}

/**
 * Sets up each type of backend or notifier whose flag, such as `--slack`, was given. If none of the flags was given,
 * asks the operator which type to set up.
 */
async function askForEach<Row>(
  answers: Answers,
  question: string,
  rows: Readonly<Record<string, Row>>,
  setUp: (kind: string, row: Row) => Promise<Draft>,
): Promise<Draft[] | undefined> {
  const kinds = Object.keys(rows);
  const flagged = kinds.filter((kind) => answers.has(flagOf(kind)));
  const entries: Draft[] = [];
  for (const preset of flagged.length > 0 ? flagged : [undefined]) {
    const entry = await answers.untilItWorks(async () => {
      const isPreset = preset !== undefined && answers.has(flagOf(preset));
      const kind = isPreset
        ? preset
        : (await answers.get("", `${question}: ${kinds.join(", ")} or none`, { fallback: "none" })).toLowerCase();
      if (kind === "none") return undefined;
      if (!kinds.includes(kind)) throw initFailed(`${JSON.stringify(kind)} is not one of the choices`);
      return setUp(kind, rows[kind]!);
    });
    if (entry) entries.push(entry);
  }
  return entries.length > 0 ? entries : undefined;
}
