import { fstatSync } from "node:fs";

const SYSLOG_PRIORITIES: Record<string, number> = { fatal: 2, error: 3, warn: 4, info: 6, debug: 7 };

/** Whether standard error goes to the systemd journal. systemd puts that stream's device and inode in JOURNAL_STREAM. */
function logsToJournal(): boolean {
  if (!process.env.JOURNAL_STREAM) return false;
  const { dev, ino } = fstatSync(2);
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}

/** Under systemd, starts each line of `text` with a prefix such as `<3>`, which the journal reads as its priority. */
export function forJournal(level: string, text: string): string {
  return logsToJournal() ? text.replace(/^(?=.)/gm, `<${SYSLOG_PRIORITIES[level]}>`) : text;
}
