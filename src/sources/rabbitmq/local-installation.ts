import { existsSync, readdirSync } from "node:fs";
import { hostname } from "node:os";
import { join, resolve } from "node:path";
import { listenerUrl, readSettings, type LocalBrokerKind } from "../local-installation.js";

export const localRabbitmq: LocalBrokerKind = {
  configDirectory: "/etc/rabbitmq",
  read(directory) {
    const variables = readSettings(join(directory, "rabbitmq-env.conf"));
    const variable = (name: string): string | undefined => variables[`RABBITMQ_${name}`] ?? variables[name];
    const conf = readConf(directory, variable("CONFIG_FILE"));

    const name = variable("NODENAME") ?? "rabbit";
    const host = variable("USE_LONGNAME") === "true" ? hostname() : hostname().split(".")[0];
    const node = name.includes("@") ? name : `${name}@${host}`;
    // The variables in rabbitmq-env.conf take precedence over rabbitmq.conf. The values `-` and `false` send the log to
    // standard output.
    const logFile = variable("LOGS") ?? conf["log.file"] ?? `${node}.log`;
    const logDirectory = variable("LOG_BASE") ?? conf["log.dir"] ?? "/var/log/rabbitmq";
    return {
      metricsUrl: listenerUrl(
        conf["prometheus.tcp.ip"],
        conf["prometheus.tcp.port"] ?? "15692",
        conf["prometheus.path"],
      ),
      managementUrl: listenerUrl(
        conf["management.tcp.ip"],
        conf["management.tcp.port"] ?? "15672",
        conf["management.path_prefix"],
      ),
      settings: {
        data_dir: variable("MNESIA_DIR") ?? variable("MNESIA_BASE") ?? "/var/lib/rabbitmq/mnesia",
        logs:
          logFile === "-" || logFile === "false"
            ? { journald: "rabbitmq-server" }
            : { file: resolve(logDirectory, logFile) },
      },
    };
  },
  userCommands: (username) => [
    "rabbitmq-plugins enable rabbitmq_management",
    // Debian's rabbitmqctl passes its arguments through a shell, which would alter a password with a `$` in it.
    `echo "$PASSWORD" | rabbitmqctl add_user ${username}`,
    `rabbitmqctl set_user_tags ${username} monitoring`,
    `rabbitmqctl list_vhosts --silent | xargs -d '\\n' -I VHOST rabbitmqctl set_permissions -p VHOST ${username} '^$' '^$' '^$'`,
  ],
};

/** RabbitMQ reads its main file and then the files of conf.d in alphabetical order. A later value wins. */
function readConf(directory: string, configFile = "rabbitmq"): Record<string, string> {
  const extras = join(directory, "conf.d");
  const files = [
    resolve(directory, configFile.replace(/(?:\.conf)?$/, ".conf")),
    ...(existsSync(extras) ? readdirSync(extras).sort() : [])
      .filter((name) => name.endsWith(".conf"))
      .map((name) => join(extras, name)),
  ];
  return Object.assign({}, ...files.map(readSettings)) as Record<string, string>;
}
