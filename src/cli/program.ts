/** The command line. Each command's code is loaded only when it runs. */
import { Command, Option } from "commander";
import type { CommandOptions } from "./setup.js";
import { errorCode, toProblem } from "../model/errors.js";
import { version } from "../runtime/version.js";

const EXIT_INVALID = 2;
const EXIT_TIMEOUT_MS = 2000;

const program = new Command("brokerscope")
  .description("Reads LavinMQ, RabbitMQ, Solace and their host, and exports role-labelled OTLP.")
  .version(version)
  .addOption(new Option("-c, --config <file>", "the configuration file").env("BROKERSCOPE_CONFIG"))
  .configureHelp({ showGlobalOptions: true })
  .showHelpAfterError("(see brokerscope --help)")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_INVALID));

function define<Options extends CommandOptions>(
  command: Command,
  load: () => Promise<(options: Options) => Promise<number> | number>,
): void {
  command.action(async () => {
    // Only the gateway outlives its terminal.
    if (command.name() !== "run") process.removeAllListeners("SIGHUP");
    const options = command.optsWithGlobals<Options>();
    const given = command.args.map((value, index) => [command.registeredArguments[index]!.name(), value] as const);
    process.exitCode = await (await load())({ ...options, ...Object.fromEntries(given) });
  });
}

define(
  program
    .command("run", { isDefault: true })
    .description("run the gateway")
    // As the default command, it is also given any word that names no command.
    .allowExcessArguments()
    .hook("preAction", ({ args: [word] }) => {
      if (word === undefined) return;
      const names = program.commands.map((command) => command.name()).join(", ");
      program.error(`error: ${JSON.stringify(word)} is no command (${names}); a file goes after --config`);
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
  program.command("doctor").description("watch for a few seconds and say what is wrong").option("--json", "print JSON"),
  async () => (await import("./doctor.js")).doctor,
);
define(
  program.command("rules").description("print the checks as a Prometheus rule file"),
  async () => (await import("./rules.js")).rules,
);
define(
  program
    .command("notify")
    .description("send a marked test to every notifier")
    .requiredOption("--test", "send the test"),
  async () => (await import("./notify.js")).notify,
);
define(
  program
    .command("incidents")
    .description("list the recorded incidents, or print one")
    .argument("[id]", "an id from the list, or its start")
    .option("--since <duration>", "list only those that were open this recently, such as 30m")
    .option("--json", "print JSON"),
  async () => (await import("./incidents.js")).incidents,
);

try {
  await program.parseAsync();
} catch (error) {
  // A reader such as `head` may leave before the output ends.
  if (errorCode(error) !== "EPIPE") {
    const { code, message, hint } = toProblem(error);
    // The faults of a file start with its name and line, for editors to follow.
    const line = code === "CONFIG_INVALID" ? message : `${code}: ${message}`;
    console.error(hint ? `${line}\n${hint}` : line);
    process.exitCode = code === "CONFIG_INVALID" ? EXIT_INVALID : 1;
  }
}
// A call on a dead mount cannot be cancelled, and would keep the process alive.
process.stdout.write("", () => setTimeout(() => process.exit(), EXIT_TIMEOUT_MS).unref());
