/**
 * Requests to a broker's JSON API. Each request's estimated CPU cost to the broker is recorded, so that the gateway can
 * limit the load that it causes.
 */
import type { ZodType } from "zod";
import { GatewayError } from "../../model/errors.js";
import type { HttpReply, HttpRequest } from "../../runtime/http/client.js";
import { readItems, type Item } from "./json-list.js";
import type { Account } from "./request-budget.js";

/** Estimates of a broker's CPU time, in milliseconds. */
export interface CostModel {
  /** The cost of a request, apart from the items that it lists. */
  request(path: string): number;
  /** The cost of each item in the list at `path`. */
  item(path: string): number;
}

export interface JsonApi {
  readonly costs: CostModel;
  request(request: HttpRequest): Promise<HttpReply>;
}

/**
 * Access to a broker's API for one task. It holds the signal that cancels the task, and the `Account` that records the
 * CPU time which the task's requests cost the broker.
 */
export class Call {
  constructor(
    private readonly api: JsonApi,
    readonly signal: AbortSignal,
    readonly account: Account,
  ) {}

  chargedTo(account: Account): Call {
    return new Call(this.api, this.signal, account);
  }

  /** @param allow The statuses other than 2xx that are returned instead of thrown. */
  get(path: string, allow?: HttpRequest["allow"]): Promise<HttpReply> {
    this.account.charge(this.api.costs.request(path));
    return this.api.request({ path, allow, signal: this.signal });
  }

  /** Calls `onItem` for each object of the list that `reply` holds, and returns their number. */
  async readList(reply: HttpReply, path: string, onItem: (item: Item) => void): Promise<number> {
    const count = await readItems(reply.body, withoutQuery(path), onItem);
    this.account.charge(count * this.api.costs.item(path));
    return count;
  }

  /**
   * Calls `onItem` for each object of the list at `path`, and returns their number. Returns `undefined` if the HTTP
   * status is one of `absent`, which are the statuses that mean that the list is not available to this user.
   */
  async forEach(
    path: string,
    onItem: (item: Item) => void,
    absent: readonly number[] = [],
  ): Promise<number | undefined> {
    const reply = await this.get(path, absent);
    return absent.includes(reply.status) ? void (await reply.text()) : this.readList(reply, path, onItem);
  }

  /** Like `forEach`, for a list that is short enough to keep in memory. */
  async list(path: string, absent?: readonly number[]): Promise<Item[] | undefined> {
    const items: Item[] = [];
    return (await this.forEach(path, (item) => items.push(item), absent)) === undefined ? undefined : items;
  }

  /** The object at `path`, checked against `schema`. */
  async object<T>(path: string, schema: ZodType<T>): Promise<T> {
    return readObject(await this.get(path), withoutQuery(path), schema);
  }

  /**
   * Fetches the JSON object at `path` without validating it. Returns `undefined` if the HTTP status is one of `absent`.
   */
  async find(path: string, absent: readonly number[]): Promise<Item | undefined> {
    const reply = await this.get(path, absent);
    return absent.includes(reply.status) ? void (await reply.text()) : ((await reply.json()) as Item);
  }
}

/** The JSON of a small reply, checked against `schema`. `what` names the request in an error. */
export async function readObject<T>(reply: HttpReply, what: string, schema: ZodType<T>): Promise<T> {
  const { data, error } = schema.safeParse(await reply.json());
  if (!error) return data;
  throw unexpectedReply(what, `has no usable ${error.issues[0]?.path.join(".") || "content"}`);
}

export function unexpectedReply(what: string, fault: string): GatewayError {
  return new GatewayError("UNEXPECTED_REPLY", {
    message: `the reply to ${what} ${fault}`,
    hint: "check the url's port and path, and the broker's type",
  });
}

function withoutQuery(path: string): string {
  return path.split("?")[0]!;
}
