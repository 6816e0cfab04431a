/** Updates the page by touching only what differs, so that selected text, focus, scroll and open lists survive. */
import { TimeChart } from "./chart.js";
import { element, type Content } from "./dom.js";

export function byId(id: string): HTMLElement {
  return document.getElementById(id)!;
}

/** Gives the element with this id new children. */
export function show(id: string, ...children: Content[]): void {
  patchChildren(byId(id), element("div", children));
}

/** A child without a key is known by its tag, its first class and its place among those like it. */
function childrenByKey(parent: Node): Map<string, ChildNode> {
  const counts = new Map<string, number>();
  return new Map(
    [...parent.childNodes].map((child) => {
      const own = child instanceof HTMLElement ? (child.dataset.key ?? child.classList[0]) : "";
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
    // Moving a node would cost it its focus and selection, so the others make way, and come back in their turn.
    while (next && kept && next !== kept && isInUse(kept)) {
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

function isInUse(node: Node): boolean {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

function patchElement(target: Element, model: Element): void {
  if (target instanceof TimeChart) return target.draw((model as TimeChart).settings);
  for (const name of target.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) target.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (target.getAttribute(name) !== value) target.setAttribute(name, value);
  }
  patchChildren(target, model);
}

/** Replaces only the middle that differs. Inserting before deleting keeps a selection that ends with it. */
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
