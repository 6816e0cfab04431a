/** The steps of `init` that find the broker and set up its management login. */
import { existsSync } from "node:fs";
import { findLocalBroker, USUAL_URL } from "../../gateway/local-broker.js";
import { isLocal } from "../../model/address.js";
import { toProblem } from "../../model/errors.js";
import { localLavinmq } from "../../sources/lavinmq/local-installation.js";
import type { LocalBrokerKind, LocalInstallation } from "../../sources/local-installation.js";
import { localRabbitmq } from "../../sources/rabbitmq/local-installation.js";
import { initFailed, say, type Answers } from "./answers.js";
import { testBroker } from "./connection-tests.js";
import { DraftSecret, toConfig, type Draft } from "./draft.js";

const LOCAL_KINDS: Readonly<Record<string, LocalBrokerKind>> = { rabbitmq: localRabbitmq, lavinmq: localLavinmq };
const SUGGESTED_USER = "brokerscope";

/**
 * Finds the broker and returns its entry for the configuration's `brokers` list. `configDirectory` is the directory of
 * the broker's own configuration files, if they are not in the default location.
 */
export async function askForBroker(answers: Answers, configDirectory: string | undefined): Promise<Draft> {
  if (configDirectory !== undefined && !existsSync(configDirectory))
    throw initFailed(`${configDirectory} does not exist`);
  const installations = new Map<string, LocalInstallation>();
  for (const [type, kind] of Object.entries(LOCAL_KINDS)) {
    const directory = configDirectory ?? kind.configDirectory;
    if (existsSync(directory)) installations.set(type, kind.read(directory));
  }
  // If a broker's configuration files give a metrics url other than the default, someone set it on purpose, so that url
  // is suggested first.
  const configured = [...installations].find(([, { metricsUrl }]) => metricsUrl !== USUAL_URL);

  const { type, url } = await answers.untilItWorks(async () => {
    const fallback = configured?.[1].metricsUrl ?? USUAL_URL;
    const given = await answers.get("url", "The broker's Prometheus url", { fallback });
    const type = given === configured?.[1].metricsUrl ? configured[0] : await brokerTypeAt(given);
    await testBroker({ type, url: given });
    return { type, url: toConfig({ brokers: [{ type, url: given }] }).brokers[0]!.url };
  });
  say(`Found ${type} at ${url}.`);

  const installation = installations.get(type);
  const local = isLocal(url) || url === installation?.metricsUrl ? installation : undefined;
  const broker: Draft = { type, url };
  const management = await askForLogin(answers, broker, local?.managementUrl);
  return { ...broker, management, ...(local && (await workingSettings(broker, local))) };
}

async function brokerTypeAt(given: string): Promise<string> {
  const config = toConfig({ scrapes: [{ name: "broker", url: given }] });
  const found = await findLocalBroker(config.scrapes[0]!.url!.replace(/\/metrics\/?$/, ""), config);
  if ("type" in found) return found.type;
  const hint =
    "check that the broker runs. RabbitMQ needs `rabbitmq-plugins enable rabbitmq_prometheus`. --url names another address, and --type sets up Solace or a hosted broker";
  throw initFailed(found.problem.message, hint);
}

async function askForLogin(answers: Answers, broker: Draft, localUrl: string | undefined): Promise<Draft | undefined> {
  const commands = LOCAL_KINDS[broker.type as string]!.userCommands(SUGGESTED_USER)
    .map((line) => `  ${line}`)
    .join("\n");
  const howToAddUser = `These commands, run as root on one node, create a user who can see everything and change nothing:\n${commands}`;
  const showsCommandsFirst = !answers.has("username");
  if (showsCommandsFirst)
    say(
      `\nWith a management login, the gateway also sees queue states, links, and the clients behind a fault.\n${howToAddUser}\n`,
    );
  const usualUrl = toConfig({ brokers: [{ ...broker, management: {} }] }).brokers[0] as {
    management?: { url: string };
  };

  return answers.untilItWorks(async () => {
    const username = await answers.get("username", "Management user (empty for none)");
    if (!username) return undefined;
    const password = await answers.get("password", "Password", { secret: true });
    if (!password) throw initFailed(`the user ${username} needs a password`, "give it with --password @FILE");
    const url = await answers.get("managementUrl", "Management url", {
      fallback: localUrl ?? usualUrl.management!.url,
    });
    const management = { url, username, password: new DraftSecret("management-password", password) };
    await testBroker({ ...broker, management }).catch((error: unknown) => {
      const { message, hint } = toProblem(error);
      throw showsCommandsFirst ? error : initFailed(message, `${hint ?? "check the login"}.\n${howToAddUser}`);
    });
    say(`The login of ${username} works.`);
    return management;
  });
}

/**
 * Returns the gateway settings that were derived from the broker's own configuration files, without those that fail a
 * test, such as a log file that does not exist.
 */
async function workingSettings(broker: Draft, { settings }: LocalInstallation): Promise<Draft> {
  const working: Draft = {};
  for (const [key, value] of Object.entries(settings)) {
    if (value === undefined) continue;
    try {
      if (key === "logs" && "file" in settings.logs && !existsSync(settings.logs.file))
        throw initFailed(`${settings.logs.file} does not exist`);
      if (key === "data_dir" || key === "etcd") await testBroker({ ...broker, [key]: value });
      working[key] = value;
      say(`From the broker's configuration: ${key} is ${typeof value === "string" ? value : JSON.stringify(value)}`);
    } catch (error) {
      say(`Warning: ${key} is left out, because ${toProblem(error).message}`);
    }
  }
  return working;
}
