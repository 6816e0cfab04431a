import * as z from "zod";
import { address, count, text } from "../../schema/values.js";

export const logs = z
  .strictObject({
    file: text.optional().describe("A log file to follow, through rotations and restarts."),
    journald: text.optional().describe("A systemd unit whose journal to follow. Needs `journalctl`."),
    journal_directory: text
      .optional()
      .describe("Where the journal's files are. Default: the system's, under `host.root`."),
    syslog: address.optional().describe("An address to receive this broker's syslog on, over UDP and TCP."),
    forward: z.enum(["off", "matched", "all"]).default("off").describe("Which lines to send on as OTLP logs."),
    max_event_names: count
      .default(200)
      .describe("The most events to count by name besides the listed ones. The rest count as `other`."),
    max_states: count.default(1000).describe("The most series of `broker.event.state`."),
  })
  .refine(
    ({ file, journald, syslog }) => [file, journald, syslog].filter((input) => input !== undefined).length === 1,
    "needs exactly one of file, journald and syslog, since two would count each event twice",
  )
  .refine(({ journald, journal_directory }) => journald !== undefined || journal_directory === undefined, {
    path: ["journal_directory"],
    message: "applies only with journald",
  });

export type LogsConfig = z.output<typeof logs>;
