/** The dialog that adds a silence. */
import type { Labels } from "../../model/metric.js";
import { request, urlOf, type RequestError } from "./api.js";
import { element, name, prose, withAttributes } from "./dom.js";
import { asSentence, counted } from "./format.js";
import { byId, show } from "./patch.js";

const AUTHOR_KEY = "brokerscope.author";

const dialog = byId("silence") as HTMLDialogElement;
const form = dialog.querySelector("form")!;
const field = (name: string): HTMLInputElement => form.elements.namedItem(name) as HTMLInputElement;

export interface SilenceRequest {
  /** The labels to offer as matchers. */
  readonly labels: Labels;
  /** The labels of each pending or firing alert. The form uses them to say how many alerts the silence would match. */
  readonly openAlerts: readonly Labels[];
  /** The gateway's clock, so that a browser whose clock is wrong still silences for the chosen time. */
  readonly now: () => number;
  readonly onAdded: () => void;
}

export function openSilenceForm({ labels, openAlerts, now, onAdded }: SilenceRequest): void {
  const nameFirst = Object.entries(labels).sort(([a], [b]) => Number(b === "alertname") - Number(a === "alertname"));
  const rows = nameFirst.map(([key, value]) => {
    const checkbox = withAttributes(element("input"), { type: "checkbox", name: "label", value: key, checked: "" });
    return element("label.choice", checkbox, element("span.matcher", name(key), "=", name(value)));
  });
  byId("silence-matchers").replaceChildren(...rows);
  form.reset();
  field("author").value = rememberedAuthor();
  show("silence-error");

  const chosenKeys = (): string[] => new FormData(form).getAll("label") as string[];
  const showCoverage = (): void => {
    const keys = chosenKeys();
    const count = openAlerts.filter((alert) => keys.every((key) => alert[key] === labels[key])).length;
    field("add").disabled = keys.length === 0;
    show(
      "silence-coverage",
      keys.length === 0
        ? "Choose at least one label."
        : `This matches ${counted(count, "open alert")}, and any later alert with these labels.`,
    );
  };
  form.onchange = showCoverage;
  form.onsubmit = (event) => {
    event.preventDefault();
    const silence = {
      matchers: chosenKeys().map((key) => ({ name: key, value: labels[key], isRegex: false, isEqual: true })),
      endsAt: new Date(now() + Number(field("minutes").value) * 60_000).toISOString(),
      createdBy: field("author").value.trim(),
      comment: field("comment").value.trim(),
    };
    field("add").disabled = true;
    request(urlOf("api/v2/silences"), "POST", silence).then(
      () => {
        rememberedAuthor(silence.createdBy);
        dialog.close();
        onAdded();
      },
      ({ message, hint }: RequestError) => {
        field("add").disabled = false;
        show("silence-error", `The silence was not added: ${message}. `, hint && prose(asSentence(hint)));
      },
    );
  };
  showCoverage();
  dialog.showModal();
  field("comment").focus();
}

/**
 * Returns the name that was last entered as a silence's author in this browser. If `author` is given, it is saved
 * first.
 */
function rememberedAuthor(author?: string): string {
  try {
    if (author !== undefined) localStorage.setItem(AUTHOR_KEY, author);
    return localStorage.getItem(AUTHOR_KEY) ?? "";
  } catch {
    // The browser's settings may forbid storage.
    return "";
  }
}

field("cancel").addEventListener("click", () => dialog.close());
