/** The step of `init` for a broker that is read only through its management port: Solace, or a hosted broker. */
import { initFailed, say, type Answers } from "./answers.js";
import { testBroker } from "./connection-tests.js";
import { DraftSecret, toConfig, type Draft } from "./draft.js";

interface ManagedKind {
  /** What the url is the address of. */
  readonly port: string;
  /** The access that the user needs. */
  readonly access: string;
  /** Makes the entry for `brokers` from the url, user name and password. */
  readonly entry: (login: Draft) => Draft;
}

const hosted = (type: string): ManagedKind => ({
  port: "management API",
  access: "the tag `monitoring`, or `management` on a shared plan",
  entry: (management) => ({ type, url: false, management }),
});

/** The kind for each value of `--type`. */
const KINDS = {
  solace: { port: "SEMP port", access: "global `read-only` access", entry: (login) => ({ type: "solace", ...login }) },
  "hosted-rabbitmq": hosted("rabbitmq"),
  "hosted-lavinmq": hosted("lavinmq"),
} satisfies Record<string, ManagedKind>;

export type ManagedType = keyof typeof KINDS;

/** Returns the broker's entry for the configuration's `brokers` list, and its url in full. */
export function askForManagedBroker(answers: Answers, type: ManagedType): Promise<{ broker: Draft; url: string }> {
  const { port, access, entry } = KINDS[type];
  return answers.untilItWorks(async () => {
    const url = await answers.get("url", `The url of the broker's ${port}`);
    if (!url) throw initFailed(`the url of the broker's ${port} is needed`, "give it with --url");
    const username = await answers.get("username", `A management user with ${access}`);
    if (!username) throw initFailed(`a management user with ${access} is needed`, "give it with --username");
    const password = await answers.get("password", "Password", { secret: true });
    if (!password) throw initFailed(`the user ${username} needs a password`, "give it with --password @FILE");
    const broker = entry({ url, username, password: new DraftSecret("management-password", password) });
    await testBroker(broker);
    say(`The login of ${username} works.`);
    return { broker, url: toConfig({ brokers: [broker] }).brokers[0]!.url };
  });
}
