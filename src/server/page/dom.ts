/** Builds the page's elements. Strings only ever become text nodes, so a name from a broker cannot become markup. */

/**
 * The children that an element can be given. Nested arrays are flattened, and values that are false, empty or absent
 * are skipped.
 */
export type Content = Node | string | false | null | undefined | readonly Content[];

/** A run of letters in a right-to-left script, with the spaces and punctuation between them. */
const RTL_LETTER = String.raw`[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]`;
const RTL_RUN = new RegExp(String.raw`(${RTL_LETTER}(?:[\s\p{P}\p{M}]*${RTL_LETTER})*)`, "u");

/** Creates an element. `tag` may include CSS classes, as in `span.quiet`. */
export function element(tag: string, ...children: Content[]): HTMLElement {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name!);
  if (classes.length > 0) node.classList.add(...classes);
  const append = (child: Content): void => {
    if (typeof child === "string" || child instanceof Node) node.append(child);
    else if (child) child.forEach((inner) => inner && append(inner));
  };
  append(children);
  return node;
}

/** Sets attributes on an element, and skips those whose value is undefined. */
export function withAttributes<Node extends Element>(node: Node, attributes: Record<string, string | undefined>): Node {
  for (const [name, value] of Object.entries(attributes)) if (value !== undefined) node.setAttribute(name, value);
  return node;
}

/**
 * Gives an element a key, as in React. When the page refreshes, the DOM node with the same key is reused, even if it
 * has moved within its list.
 */
export function keyed<Node extends Element>(key: unknown, node: Node): Node {
  return withAttributes(node, { "data-key": JSON.stringify(key) });
}

export function link(href: string, ...content: Content[]): HTMLElement {
  return withAttributes(element("a", content), { href });
}

/** A button that calls the entry of `ACTIONS` in main.ts that `action` names, with `value` as its argument. */
export function button(label: string, action: string, value?: string): HTMLElement {
  return withAttributes(element("button", label), { type: "button", "data-action": action, "data-value": value });
}

/**
 * Shows a name from a broker, such as a queue's, inside `<bdi>`, so that a right-to-left name does not reorder the text
 * around it.
 */
export function name(text: string | undefined): HTMLElement {
  return element("bdi.name", text);
}

/**
 * Shows a sentence that may contain queue or client names. Right-to-left text is wrapped in `<bdi>`, so that it does
 * not reorder the rest of the sentence.
 */
export function sentence(text: string): Content {
  return text.split(RTL_RUN).map((part, index) => (index % 2 === 1 ? element("bdi", part) : part));
}

/** Shows advice from the gateway, and renders the commands and configuration keys that are in backticks as `<code>`. */
export function prose(text: string): Content {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? element("code", part) : sentence(part)));
}

export function note(...content: Content[]): HTMLElement {
  return element("div.quiet", content);
}

/** Puts a dot between the parts that are present. */
export function dotted(...parts: Content[]): Content {
  return parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]);
}

/** Text with a coloured shape before it. `level` is `ok`, `warning`, `critical`, `pending` or `unknown`. */
export function state(level: string, ...content: Content[]): HTMLElement {
  return element(`span.state.${level}`, content);
}

export function badge(level: string, text: string): HTMLElement {
  return element(`span.badge.${level}`, text);
}

/** What a card shows in place of an empty list. */
export function emptyText(...content: Content[]): HTMLElement {
  return element("p.none", content);
}

/** A `<details>` element, whose content is hidden until the user clicks the summary. */
export function folded(className: string, summary: string, ...content: Content[]): HTMLElement {
  return element(`details.${className}`, element("summary", summary), content);
}

/**
 * A titled section of the page, which the URL fragment `#id` scrolls to. `aside` is shown to the right of the title.
 */
export function section(id: string, title: Content, content: Content, aside?: Content): HTMLElement {
  const heading = element("div.heading", element("h2", title), aside && element("span.aside", aside));
  return keyed(id, withAttributes(element("section", heading, content), { id }));
}

/** A drop-down menu that sets one parameter in the page's URL. `options` are pairs of value and text. */
export function menu(
  label: string,
  parameter: string,
  chosen: string,
  options: readonly (readonly [string, string])[],
): HTMLElement {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen] as const];
  const choices = all.map(([value, text]) => keyed(value, withAttributes(element("option", text), { value })));
  const select = withAttributes(element("select", choices), { "data-parameter": parameter, "aria-label": label });
  (select as HTMLSelectElement).value = chosen;
  return keyed(parameter, select);
}

export type TableColumn<Entry> = readonly [heading: Content, cell: (entry: Entry) => Content, className: string];

/**
 * Builds a table with one row for each entry. On a phone the cells of a row wrap, and each cell shows its column's
 * heading.
 */
export function table<Entry>(
  columns: readonly (TableColumn<Entry> | false)[],
  entries: readonly Entry[],
  keyOf: (entry: Entry) => unknown,
): HTMLElement {
  const shown = columns.filter((column) => column !== false);
  const headings = shown.map(([heading, , className]) => element(`th.${className}`, heading));
  const cells = (entry: Entry): HTMLElement[] =>
    shown.map(([, cell, className], index) =>
      withAttributes(element(`td.${className}`, cell(entry)), { "data-heading": headings[index]!.textContent }),
    );
  const rows = entries.map((entry) => keyed(keyOf(entry), element("tr", cells(entry))));
  return element("table", element("thead", element("tr", headings)), element("tbody", rows));
}

/** A `<dl>` of labels and their values, such as "Policy: mail". A row without a value is left out. */
export function facts(rows: readonly (readonly [term: string, value: Content])[]): HTMLElement {
  const given = rows.filter(([, value]) => value);
  return element(
    "dl.facts",
    given.map(([term, value]) => keyed(term, element("div", element("dt", term), element("dd", value)))),
  );
}
