/** What every view of the page is given and returns. */
import type { PageStatus } from "../page-api/status.js";
import type { Content } from "./dom.js";
import type { Loader } from "./loader.js";
import type { ProblemCard } from "./problems.js";
import type { Resource } from "./resources.js";
import type { Route } from "./route.js";

export interface ViewContext {
  readonly status: PageStatus;
  readonly resources: readonly Resource[];
  readonly problems: readonly ProblemCard[];
  /** The gateway's time, which may differ from the browser's. */
  readonly nowMs: number;
  readonly parameters: Route["parameters"];
  readonly load: Loader["load"];
  /** For each list's id, how many times the user has clicked the list's "Show more" button. */
  readonly expansions: ReadonlyMap<string, number>;
}

export interface ViewResult {
  /** The title for the browser's tab. The overview uses the count of problems as its title. */
  readonly title: string;
  readonly content: Content;
}

export type View = (context: ViewContext) => ViewResult;
