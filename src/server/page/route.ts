/** Reads the part of the page's address after `#`. src/model/page-links.ts builds these addresses. */

export interface Route {
  readonly view: string;
  readonly parameters: Readonly<Record<string, string | undefined>>;
  /** The id of the section to scroll to. */
  readonly section?: string;
}

/**
 * Maps the id of each section that a link can scroll to, such as `#exporters`, to the view that contains the section.
 */
const SECTION_VIEWS = new Map([
  ["problems", "overview"],
  ["brokers", "overview"],
  ["events", "overview"],
  ["topics", "overview"],
  ["exporters", "gateway"],
  ["notifiers", "gateway"],
  ["peers", "gateway"],
  ["sources", "gateway"],
]);

export function parseRoute(hash: string): Route {
  const [, view = "", query] = /^#?([^?]*)\??(.*)$/s.exec(hash)!;
  if (view.includes("=")) return routeOfReleasedLink(new URLSearchParams(hash.slice(1)));
  const parameters = Object.fromEntries(new URLSearchParams(query));
  const parent = SECTION_VIEWS.get(view);
  return parent ? { view: parent, parameters, section: view } : { view: view || "overview", parameters };
}

/** Version 0.1 used `#incident=ID` and `#source=KEY&vhost=V&queue=Q`, and people have saved such links in tickets. */
function routeOfReleasedLink(query: URLSearchParams): Route {
  const { incident, source, vhost, queue, queue_type } = Object.fromEntries(query);
  if (incident !== undefined) return { view: "incident", parameters: { id: incident } };
  if (queue === undefined) return { view: "broker", parameters: { key: source } };
  return { view: "queue", parameters: { vhost, name: queue, type: queue_type, broker: source } };
}
