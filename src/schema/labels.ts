import * as z from "zod";
import { prometheusLabelName } from "../model/prometheus-names.js";
import { text } from "./values.js";

/**
 * The labels that the gateway puts on broker, host and its own series, in Prometheus's spelling. A configured label with
 * such a name would displace the gateway's. Listing them here avoids loading every mapping to validate a file; a test
 * checks that the list is complete.
 */
export const OWN_LABELS: ReadonlySet<string> = new Set(
  `alert alertname blade bridge broker_cluster broker_node broker_role broker_system broker_version client client_username
  cluster_name code cpu_mode direction disk disk_io_direction endpoint event exchange exporter host_name instance job kind le
  leader level limit link listener lun membership network_interface_name network_io_direction node notifier operation outcome part peer pool port priority quantile queue
  queue_type reason receiver replica resource result service_instance_id service_name severity signal slot solace_topic source state
  statistic subject system_device system_filesystem_mode system_filesystem_mountpoint system_filesystem_state
  system_filesystem_type system_memory_state user version vhost`.split(/\s+/),
);

/**
 * The labels that cannot be configured for a scrape, because the gateway sets them. The other names in `OWN_LABELS`,
 * such as `queue`, are allowed there, since the gateway does not add them to scraped series.
 */
export const OWN_SCRAPE_LABELS: ReadonlySet<string> = new Set(["job", "instance", "le", "quantile"]);

/** A name such as `__replica__` is an instruction to the backend. Mimir uses that one to deduplicate an HA pair. */
const LABEL_NAME = /^(?:[a-zA-Z][\w.-]*|__(?!name__$)[a-zA-Z]\w*__)$/;

function labelsWithout(reserved: ReadonlySet<string>): z.ZodRecord<z.ZodString, z.ZodString> {
  return z.record(z.string(), text.min(1)).superRefine((given, context) => {
    const seen = new Map<string, string>();
    for (const key of Object.keys(given)) {
      const name = prometheusLabelName(key);
      const refuse = (message: string): void => context.addIssue({ code: "custom", path: [key], message });
      if (!LABEL_NAME.test(key)) refuse("a label's name starts with a letter and holds letters, digits, _ . or -");
      else if (reserved.has(name)) refuse("the gateway sets a label of this name itself: choose another");
      else if (seen.has(name)) refuse(`comes to the same Prometheus label as ${seen.get(name)}: remove one`);
      seen.set(name, key);
    }
  });
}

export const labels = labelsWithout(OWN_LABELS);
export const scrapeLabels = labelsWithout(OWN_SCRAPE_LABELS);
