/**
 * Defines the commands and their options. The manual page and the shell completions are generated from these
 * definitions. A command's code is loaded only when that command runs.
 */
import { Command, Option } from "commander";
import { version } from "../runtime/version.js";
import { DEFAULT_CONFIG_FILE, useServiceSettings } from "./installed-service.js";
import type { CommandOptions } from "./setup.js";

/** The exit status for an invalid command line or configuration. */
export const EXIT_INVALID = 2;

export const program = new Command("brokerscope")
  .description(
    "Watches LavinMQ, RabbitMQ and Solace brokers and their hosts, exports their metrics, and raises alerts.",
  )
  .version(version)
  .addOption(
    new Option("-c, --config <file>", `the configuration file (default: ${DEFAULT_CONFIG_FILE}, if it exists)`).env(
      "BROKERSCOPE_CONFIG",
    ),
  )
  .configureHelp({ showGlobalOptions: true })
  .showHelpAfterError("(see brokerscope --help)")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_INVALID));

/** Sets the function that runs `command`. It receives the options and arguments by name, and returns the exit status. */
function define<Options extends CommandOptions>(
  command: Command,
  load: () => Promise<(options: Options) => Promise<number> | number>,
): void {
  command.action(async () => {
    const given = command.registeredArguments
      .map((argument, index) => [argument.name(), command.processedArgs[index] as unknown] as const)
      .filter(([, value]) => value !== undefined);
    const options = { ...command.optsWithGlobals<Options>(), ...Object.fromEntries(given) };
    if (command.name() !== "run") {
      // main.ts ignores SIGHUP, because `run` uses that signal to reload. Other commands should end when their terminal
      // closes.
      process.removeAllListeners("SIGHUP");
      options.config = useServiceSettings(options.config);
    }
    process.exitCode = await (await load())(options);
  });
}

define(
  program
    .command("run", { isDefault: true })
    .description("run the gateway")
    .option("--watch", "reload the configuration file whenever it changes")
    // commander passes a mistyped command name to the default command as an argument.
    .allowExcessArguments()
    .hook("preAction", ({ args: [word] }) => {
      if (word === undefined) return;
      const names = program
        .createHelp()
        .visibleCommands(program)
        .map((command) => command.name())
        .join(", ");
      program.error(
        `error: ${JSON.stringify(word)} is not a command. The commands are ${names}. To name a file, use --config`,
      );
    }),
  async () => (await import("./run.js")).run,
);
define(
  program
    .command("once")
    .description("collect once and print what /metrics would show")
    .option("--explain <name>", "show where a metric came from and what each relabel rule did to it"),
  async () => (await import("./once.js")).once,
);
define(
  program.command("validate").description("check a configuration file").argument("[config]", "the same as --config"),
  async () => (await import("./validate.js")).validate,
);
define(
  program
    .command("doctor")
    .description("collect for a few seconds and report what is wrong")
    .option("--json", "print JSON"),
  async () => (await import("./doctor.js")).doctor,
);
define(
  program
    .command("init")
    .description("find the local broker, test each login and address, and write a configuration")
    .addOption(
      new Option("--type <type>", "set up this kind of broker instead of a local LavinMQ or RabbitMQ")
        .choices(["solace", "hosted-rabbitmq", "hosted-lavinmq"])
        .conflicts(["brokerConfigDir", "managementUrl"]),
    )
    .option(
      "--url <url>",
      "the broker's Prometheus url (default: from the broker's own configuration), or with --type its SEMP or management url",
    )
    .option("--broker-config-dir <directory>", "where the broker's own configuration is (default: under /etc)")
    .option("--username <name>", "the user for the management API")
    .option("--password <secret>", "that user's password. @FILE reads any <secret> from a file")
    .option("--management-url <url>", "the management API's url (default: from the broker's own configuration)")
    .option("--peer <host...>", "the host names or gateway urls of the cluster's nodes")
    .option("--cluster <name>", "the cluster's name")
    .option("--token <secret>", "the token that the cluster's gateways share (default: a new one)")
    .option("--otlp <url>", "export to this OTLP/HTTP endpoint")
    .option("--remote-write <url>", "export to this Prometheus remote write endpoint")
    .option("--backend-username <name>", "the user for the backend's basic authentication")
    .option("--backend-secret <secret>", "that user's password, or a bearer token if there is no user")
    .option("--slack <secret>", "notify this Slack webhook url")
    .option("--teams <secret>", "notify this Teams workflow url")
    .option("--pagerduty <secret>", "notify PagerDuty with this integration key")
    .option("--alertmanager <url>", "notify this Alertmanager")
    .option("--webhook <secret>", "notify this webhook url")
    .option("-y, --yes", "ask no questions, and leave out whatever the flags do not give"),
  async () => (await import("./init.js")).init,
);
define(
  program
    .command("convert")
    .description("print the configuration that is equivalent to a prometheus.yml or a vmagent file")
    .argument("<file>", "the file of Prometheus or vmagent")
    .option("--brokers", "convert RabbitMQ and LavinMQ jobs to brokers, in place of scrapes"),
  async () => (await import("./convert.js")).convert,
);
define(
  program.command("await-start", { hidden: true }).description("for the systemd unit: fail unless the gateway starts"),
  async () => (await import("./systemd.js")).awaitStart,
);
define(
  program.command("reload", { hidden: true }).description("for the systemd unit: fail unless the gateway reloads"),
  async () => (await import("./systemd.js")).requestReload,
);
define(
  program.command("rules").description("print the checks as a Prometheus rule file"),
  async () => (await import("./rules.js")).rules,
);
define(
  program
    .command("notify")
    .description("send a test message to every notifier")
    .requiredOption("--test", "send the test message"),
  async () => (await import("./notify.js")).notify,
);
define(
  program
    .command("incidents")
    .description("list the recorded incidents, or print one")
    .argument("[id]", "an id from the list, or its first characters")
    .option("--since <duration>", "list only the incidents that were open within this time, such as 30m")
    .option("--json", "print JSON"),
  async () => (await import("./incidents.js")).incidents,
);
define(
  program
    .command("changes")
    .description("list what has changed on the brokers, newest first")
    .option("--since <duration>", "list only the changes within this time, such as 1h")
    .option("--json", "print JSON"),
  async () => (await import("./changes.js")).changes,
);
define(
  program
    .command("audit")
    .description("list what is not failing yet but should be mended")
    .option("--idle <duration>", "call a queue unused when it has been idle for this long", "7d")
    .option("--json", "print JSON"),
  async () => (await import("./audit.js")).audit,
);
const silence = program.command("silence").description("stop the notifications of some alerts for a while");
define(
  silence
    .command("add")
    .description("add a silence and print its id")
    .argument("<matchers...>", "such as QueueStuck, vhost=production or 'queue=~pay.*'")
    .option("-d, --duration <duration>", "how long the silence lasts", "1h")
    .option("--start <time>", "when it starts, such as 2027-01-31T22:00:00Z (default: now)")
    .option("-m, --comment <text>", "why the alerts are silenced", "")
    .option("-a, --author <name>", "who silences them (default: your user name)"),
  async () => (await import("./silence.js")).addSilence,
);
define(
  silence
    .command("list")
    .description("list the active and pending silences")
    .option("--expired", "also list those that expired in the last five days")
    .option("--json", "print JSON"),
  async () => (await import("./silence.js")).listSilences,
);
define(
  silence
    .command("expire")
    .description("end silences now")
    .argument("<ids...>", "ids from the list, or their first characters"),
  async () => (await import("./silence.js")).expireSilences,
);
