import { setImmediate } from "node:timers/promises";

/** Turns the calls of one turn of the event loop into one call of `handle`, whose outcome they share. */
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
