/** Generates the manual page and the shell completions from the definitions of the commands. */
import type { Command, Option } from "commander";

const subcommandsOf = (command: Command): Command[] =>
  command
    .createHelp()
    .visibleCommands(command)
    .filter((each) => each.name() !== "help");
const descendantsOf = (command: Command): Command[] =>
  subcommandsOf(command).flatMap((each) => [each, ...descendantsOf(each)]);
const optionsOf = (command: Command): Option[] => command.options.filter(({ hidden }) => !hidden);
/** The words that select a command, such as `silence add`. */
const pathOf = (command: Command): string =>
  command.parent ? `${pathOf(command.parent)} ${command.name()}`.trim() : "";

const FILES = {
  "/etc/brokerscope/brokerscope.yaml": "The configuration.",
  "/etc/brokerscope/environment": "The service's variables, one NAME=value on each line.",
  "/var/lib/brokerscope": "The service's backlog, saved state and incidents.",
  "/opt/brokerscope/docs": "The manual.",
};
const VARIABLES = {
  BROKERSCOPE_CONFIG: "The same as --config.",
  BROKERSCOPE_LISTEN: "The default of server.listen.",
  BROKERSCOPE_TOKEN: "The default of server.token.",
  BROKERSCOPE_V8_TUNING: "If off, Node.js runs with its default memory settings.",
  OTEL_EXPORTER_OTLP_ENDPOINT: "Where to export, if the configuration names no exporter.",
};

export function manualPage(program: Command): string {
  const text = (plain: string): string =>
    plain.replaceAll("\\", "\\e").replaceAll("-", "\\-").replace(/^[.']/, "\\&$&");
  const item = ([term, meaning]: readonly [string, string]): string => `.TP\n\\fB${text(term)}\\fR\n${text(meaning)}`;
  const parameters = (command: Command): string[] => [
    ...command.registeredArguments.map((argument) => item([argument.name(), argument.description])),
    ...optionsOf(command).map((option) => item([option.flags, command.createHelp().optionDescription(option)])),
  ];
  return [
    `.TH BROKERSCOPE 1 "" "brokerscope ${program.version()}"`,
    // Paths and flags must not be hyphenated.
    ".nh\n.ad l",
    ".SH NAME\nbrokerscope \\- metrics gateway for LavinMQ, RabbitMQ and Solace",
    `.SH SYNOPSIS\n.B brokerscope\n${text(program.usage())}`,
    `.SH DESCRIPTION\n${text(program.description())}`,
    ".SH OPTIONS",
    ...parameters(program),
    ".SH COMMANDS",
    ...descendantsOf(program).flatMap((command) => [
      `.SS "${text(`${pathOf(command)} ${command.usage()}`)}"\n${text(command.description())}`,
      ...parameters(command),
    ]),
    ".SH ENVIRONMENT",
    ...Object.entries(VARIABLES).map(item),
    ".SH FILES",
    ...Object.entries(FILES).map(item),
    "",
  ].join("\n");
}

/** Completes commands and options. Where nothing matches, `-o default` completes file names. */
export function bashCompletion(program: Command): string {
  const commands = descendantsOf(program);
  const wordsAfter = (command: Command): string[] => [
    ...subcommandsOf(command).map((each) => each.name()),
    ...new Set([...optionsOf(command), ...optionsOf(program)].map(({ long }) => long!)),
    "--help",
  ];
  const valueFlags = [program, ...commands].flatMap(optionsOf).filter(({ required }) => required);
  return `_brokerscope() {
  local word selected= words
  case \${COMP_WORDS[COMP_CWORD-1]} in
    ${[...new Set(valueFlags.flatMap(({ short, long }) => [short ?? [], long!].flat()))].join("|")}) return ;;
  esac
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "\${selected:+$selected }$word" in
      ${commands.map((command) => `"${pathOf(command)}"`).join("|")}) selected="\${selected:+$selected }$word" ;;
    esac
  done
  case $selected in
${[program, ...commands].map((command) => `    "${pathOf(command)}") words="${wordsAfter(command).join(" ")}" ;;`).join("\n")}
  esac
  COMPREPLY=($(compgen -W "$words" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _brokerscope brokerscope
`;
}

export function zshCompletion(program: Command): string {
  const quoted = (plain: string): string => `'${plain.replaceAll("'", "'\\''")}'`;
  const escaped = (plain: string): string => plain.replace(/[[\]:\\]/g, "\\$&");
  const functionOf = (command: Command): string => `_${`brokerscope ${pathOf(command)}`.trim().replace(/\W/g, "_")}`;
  const definition = (command: Command): string => {
    const options = [...new Set([...optionsOf(command), ...optionsOf(program)])]
      .map(({ long, description, required }) =>
        quoted(`${long}[${escaped(description)}]${required ? ":value:_files" : ""}`),
      )
      .join(" ");
    const subcommands = subcommandsOf(command);
    if (subcommands.length === 0) return `${functionOf(command)}() {\n  _arguments ${options} '*:file:_files'\n}`;
    return `${functionOf(command)}() {
  local state line commands=(${subcommands.map((each) => quoted(`${each.name()}:${each.description()}`)).join(" ")})
  _arguments -C ${options} '1:command:->command' '*::argument:->argument'
  case $state:$line[1] in
    command:*) _describe command commands ;;
${subcommands.map((each) => `    argument:${each.name()}) ${functionOf(each)} ;;`).join("\n")}
  esac
}`;
  };
  return ["#compdef brokerscope", ...[program, ...descendantsOf(program)].map(definition), '_brokerscope "$@"\n'].join(
    "\n",
  );
}
