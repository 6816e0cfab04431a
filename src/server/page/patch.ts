/** Updates the page by changing only what differs, so that selected text, focus, scroll and open lists survive. */
import { element, type Content } from "./dom.js";

/**
 * A custom element, such as a chart, that draws its own content from `settings`. A refresh of the page passes it the
 * new settings, and does not touch its children.
 */
export abstract class Widget<Settings> extends HTMLElement {
  settings!: Settings;
  abstract draw(settings: Settings): void;
}

export function byId(id: string): HTMLElement {
  return document.getElementById(id)!;
}

/** Gives the element with this id new children. */
export function show(id: string, ...children: Content[]): void {
  showIn(byId(id), children);
}

export function showIn(parent: Element, ...children: Content[]): void {
  patchChildren(parent, element("div", children));
}

/**
 * Maps a node's children by a key that matches them between refreshes. A child without `data-key` is identified by its
 * tag, its first class, and its position among the siblings with that tag and class.
 */
function childrenByKey(parent: Node): Map<string, ChildNode> {
  const counts = new Map<string, number>();
  return new Map(
    [...parent.childNodes].map((child) => {
      const own = child instanceof Element ? (child.getAttribute("data-key") ?? child.classList[0]) : "";
      const kind = `${child.nodeName} ${own}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${kind} ${counts.get(kind)}`, child];
    }),
  );
}

function patchChildren(target: Element, model: Element): void {
  const [present, wanted] = [childrenByKey(target), childrenByKey(model)];
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  let next = target.firstChild;
  for (const [key, fresh] of wanted) {
    const kept = present.get(key);
    // Moving a DOM node loses its focus and text selection. So a node that has either stays where it is, and the
    // siblings before it are removed and inserted again later.
    while (next && kept && next !== kept && hasFocusOrSelection(kept)) {
      const ahead: ChildNode = next;
      next = next.nextSibling;
      ahead.remove();
    }
    if (kept && kept === next) next = kept.nextSibling;
    else target.insertBefore(kept ?? fresh, next);
    if (kept instanceof Text) patchText(kept, (fresh as Text).data);
    else if (kept) patchElement(kept as Element, fresh as Element);
  }
}

function hasFocusOrSelection(node: Node): boolean {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

function patchElement(target: Element, model: Element): void {
  if (target instanceof Widget) return target.draw((model as Widget<unknown>).settings);
  for (const name of target.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) target.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    // The content security policy forbids setting the `style` attribute, but allows the `style` property.
    if (name === "style") (target as HTMLElement).style.cssText = value;
    else if (target.getAttribute(name) !== value) target.setAttribute(name, value);
  }
  const { value } = model as HTMLInputElement;
  patchChildren(target, model);
  // The value of a focused form field is not overwritten, because the user may be typing or choosing in it.
  const isField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (isField && target !== document.activeElement) target.value = value;
}

/**
 * Updates a text node by replacing only the characters that differ. Inserting before deleting preserves a text
 * selection that ends at the changed characters.
 */
function patchText(target: Text, text: string): void {
  const { data: old } = target;
  if (old === text) return;
  const shorter = Math.min(old.length, text.length);
  let [start, end] = [0, 0];
  while (start < shorter && old[start] === text[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === text.at(-1 - end)) end++;
  target.insertData(start, text.slice(start, text.length - end));
  target.deleteData(text.length - end, old.length - end - start);
}
