import { join } from "node:path";
import { listenerUrl, readSettings, type LocalBrokerKind } from "../local-installation.js";

export const localLavinmq: LocalBrokerKind = {
  configDirectory: "/etc/lavinmq",
  read(directory) {
    const ini = readSettings(join(directory, "lavinmq.ini"));
    const size = (key: string): string | undefined => (Number(ini[key]) > 0 ? `${Number(ini[key])}B` : undefined);
    const isClustered = /^(?:true|yes|y|on|1)$/i.test(ini["clustering.enabled"] ?? "");
    const etcdEndpoint = (ini["clustering.etcd_endpoints"] ?? "localhost:2379").split(",")[0]!.trim();
    const logFile = ini["main.log_file"];
    return {
      metricsUrl: listenerUrl(ini["main.metrics_http_bind"], ini["main.metrics_http_port"] ?? "15692"),
      managementUrl: listenerUrl(ini["mgmt.bind"], ini["mgmt.port"] ?? "15672"),
      settings: {
        data_dir: ini["main.data_dir"] ?? "/var/lib/lavinmq",
        logs: logFile ? { file: logFile } : { journald: "lavinmq" },
        free_disk_min: size("main.free_disk_min"),
        segment_size: size("main.segment_size"),
        etcd: isClustered
          ? {
              url: etcdEndpoint.includes("://") ? etcdEndpoint : `http://${etcdEndpoint}`,
              prefix: ini["clustering.etcd_prefix"],
            }
          : undefined,
      },
    };
  },
  userCommands: (username) => [
    `lavinmqctl add_user ${username} "$PASSWORD"`,
    `lavinmqctl set_user_tags ${username} monitoring`,
  ],
};
