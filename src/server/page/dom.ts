/** Builds the page. Strings only ever become text nodes, so a name from a broker cannot become markup. */

/** Lists are flattened, and what is false, empty or absent is skipped. */
export type Content = Node | string | false | null | undefined | readonly Content[];

/** `tag` may carry classes, as in `span.quiet`. */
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

export function withAttributes(node: HTMLElement, attributes: Record<string, string>): HTMLElement {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** An element with a key stays the same element from one update to the next, wherever it moves in its list. */
export function keyed(key: unknown, node: HTMLElement): HTMLElement {
  return withAttributes(node, { "data-key": JSON.stringify(key) });
}

export function link(href: string, ...content: Content[]): HTMLElement {
  return withAttributes(element("a", content), { href });
}

/** See `actions` in main.ts. */
export function button(action: string, label: string): HTMLElement {
  return withAttributes(element("button", label), { type: "button", "data-action": action });
}

/** A name from a broker, which may run in either direction. */
export function name(text: string | undefined): HTMLElement {
  return element("bdi.name", text);
}

export function note(...content: Content[]): HTMLElement {
  return element("div.quiet", content);
}

/** The gateway's advice puts commands and keys in backticks. */
export function prose(text: string): Content {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? element("code", part) : part));
}

/** What stays folded until it is asked for. */
export function folded(className: string, summary: string, ...content: Content[]): HTMLElement {
  return element(`details.${className}`, element("summary", summary), content);
}

export type TableColumn<Entry> = readonly [heading: string, cell: (entry: Entry) => Content, className: string];

/** On a phone each cell stands under the one before, with its heading beside it. */
export function table<Entry>(
  columns: readonly TableColumn<Entry>[],
  entries: readonly Entry[],
  keyOf: (entry: Entry) => unknown,
): HTMLElement {
  const cells = (entry: Entry): HTMLElement[] =>
    columns.map(([heading, cell, className]) =>
      withAttributes(element(`td.${className}`, cell(entry)), { "data-heading": heading }),
    );
  const headings = columns.map(([heading, , className]) => element(`th.${className}`, heading));
  const lines = entries.map((entry) => keyed(keyOf(entry), element("tr", cells(entry))));
  return element("table", element("thead", element("tr", headings)), element("tbody", lines));
}
