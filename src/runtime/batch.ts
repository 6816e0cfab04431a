import { setImmediate } from "node:timers/promises";

/**
 * Returns a function that gathers the items it is given during one iteration of the event loop, and passes them to one
 * call of `handle`. Every caller gets that call's outcome.
 */
export function batched<Item>(handle: (items: Item[]) => Promise<void>): (item: Item) => Promise<void> {
  let open: { items: Item[]; done: Promise<void> } | undefined;
  return (item) => {
    if (!open) {
      const items: Item[] = [];
      const done = setImmediate().then(() => {
        open = undefined;
        return handle(items);
      });
      open = { items, done };
    }
    open.items.push(item);
    return open.done;
  };
}
