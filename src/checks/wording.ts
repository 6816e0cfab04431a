/**
 * Formats the summaries of alerts. A summary is one template for both the gateway and the rule file. `{value}` is the
 * alert's value, any other `{name}` is a label, and a part in square brackets is left out when its label is absent.
 */
import { formatBytes, formatDuration, formatElapsed } from "../model/format.js";
import type { Labels } from "../model/metric.js";

export type Unit = "count" | "number" | "share" | "bytes" | "seconds";

const PART = /\[([^[{]*)\{(\w+)\}([^\]]*)\]|\{(\w+)\}/g;
/**
 * A queue's name can have 255 bytes. A name with more characters than this limit is cut, so that a summary fits on one
 * line.
 */
const LONGEST_NAME = 80;

const UNITS: Record<Unit, { format: (value: number) => string; template: string }> = {
  count: { format: formatCount, template: "humanize" },
  number: {
    format: (value) => (Math.abs(value) < 1000 ? String(Number(value.toPrecision(4))) : formatCount(value)),
    template: "humanize",
  },
  share: { format: (value) => `${Number((value * 100).toFixed(1))}%`, template: "humanizePercentage" },
  bytes: { format: formatBytes, template: "humanize1024" },
  seconds: { format: formatSeconds, template: "humanizeDuration" },
};

/** Avoids `toLocaleString`, whose first call maps several megabytes of locale data. */
export function formatCount(value: number): string {
  if (Math.abs(value) < 100) return String(Number(value.toPrecision(2)));
  return String(Math.round(value)).replace(/\B(?=(?:\d{3})+$)/g, ",");
}

function formatSeconds(seconds: number): string {
  return seconds > 0 && seconds < 1 ? formatDuration(seconds * 1000) : formatElapsed(seconds * 1000);
}

export function formatValue(value: number, unit: Unit): string {
  return !Number.isFinite(value) ? "unknown" : UNITS[unit].format(value);
}

export function fillSummary(summary: string, labels: Labels, value: string): string {
  const text = (name: string): string => {
    const whole = name === "value" ? value : (labels[name] ?? "");
    return whole.length > LONGEST_NAME ? `${whole.slice(0, LONGEST_NAME)}…` : whole;
  };
  return summary.replace(PART, (_, before: string, optional: string, after: string, name: string | undefined) =>
    name ? text(name) : labels[optional] ? before + text(optional) + after : "",
  );
}

/** Turns the labels of a queue, link or other object into words, such as "queue orders in vhost /". */
export function nameOf(subject: Labels): string {
  const label = ["queue", "exchange", "user", "client", "link", "limit"].find((each) => subject[each]);
  if (!label)
    return Object.entries(subject)
      .map(([key, value]) => `${key}=${value.slice(0, LONGEST_NAME)}`)
      .join(", ");
  return fillSummary(`${label} {${label}}[ in vhost {vhost}]`, subject, "");
}

/** The summary in the template language of Prometheus's annotations. */
export function summaryTemplate(summary: string, unit: Unit): string {
  return summary.replace(PART, (_, before: string, optional: string, after: string, name: string | undefined) => {
    if (name === "value") return `{{ $value | ${UNITS[unit].template} }}${unit === "bytes" ? "B" : ""}`;
    return name ? `{{ $labels.${name} }}` : `{{ with $labels.${optional} }}${before}{{ . }}${after}{{ end }}`;
  });
}
