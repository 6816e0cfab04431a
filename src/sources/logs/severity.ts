/** OpenTelemetry's severity numbers for syslog's priorities, from `emerg` to `debug`. */
export const SEVERITY_OF_PRIORITY: readonly number[] = [21, 19, 18, 17, 13, 10, 9, 5];

const WORDS_OF_PRIORITY = [
  "emerg emergency fatal emg emgc",
  "alert alt alrt",
  "crit critical crt",
  "err error erro",
  "warn warning wrn",
  "noti notice ntc",
  "info inf",
  "debug trace dbg dbug",
];

const SEVERITIES = new Map(
  WORDS_OF_PRIORITY.flatMap((words, priority) =>
    `${words} ${words.toUpperCase()}`.split(" ").map((word) => [word, SEVERITY_OF_PRIORITY[priority]!]),
  ),
);

/** The severity number for a level's name or abbreviation, in upper or lower case. */
export function severityOfWord(word: string | undefined): number | undefined {
  return word === undefined ? undefined : SEVERITIES.get(word);
}

/** OpenTelemetry's name for a severity number. Each name covers four numbers. */
export function severityText(severity: number): string {
  return ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"][(severity - 1) >> 2]!;
}
