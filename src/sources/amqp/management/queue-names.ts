import type { ManagementConfig } from "../config.js";
import { HttpClient } from "../../../runtime/http/client.js";
import type { Limits } from "../../../schema/limits.js";
import { unexpectedReply } from "./api.js";
import { readRows, type Row } from "./json-rows.js";

export interface QueueName {
  readonly vhost: string;
  readonly name: string;
}

/** LavinMQ's largest page, and the length at which it silently cuts a list that is not paged. */
const LAVINMQ_PAGE_SIZE = 10_000;
/** Each page is cut from a fresh list, so a deleted queue moves the rows after it up. Pages overlap by this many. */
const PAGE_OVERLAP = 200;

export function queueKey({ vhost, name }: QueueName): string {
  return `${vhost.length}:${vhost}${name}`;
}

/** The true name of every queue that the user may see. */
export async function listQueueNames(
  management: ManagementConfig,
  limits: Limits,
  signal: AbortSignal,
): Promise<QueueName[]> {
  const client = new HttpClient(management.url, management, { maxBodyBytes: limits.max_body_size });
  const names = new Map<string, QueueName>();
  try {
    await eachQueue(client, "columns=name,vhost&disable_stats=true", signal, (row) => names.set(queueKey(row), row));
  } finally {
    await client.close();
  }
  return [...names.values()];
}

/**
 * Walks `/api/queues` of either broker, and may give a queue twice. The first call is not paged, since RabbitMQ builds
 * its whole list anew for each page of 500. A reply of exactly LavinMQ's page size is taken as its first page.
 */
export async function eachQueue(
  client: HttpClient,
  query: string,
  signal: AbortSignal,
  onQueue: (row: Row & QueueName) => void,
): Promise<void> {
  for (let page = 1, size = LAVINMQ_PAGE_SIZE; ; page++) {
    const path = `/api/queues?${query}${page === 1 ? "" : `&page=${page}&page_size=${size}`}`;
    // A RabbitMQ with exactly that many queues has listed them all, and refuses the page size.
    const reply = await client.request({ path, signal, allow: page === 2 ? [400] : [] });
    if (reply.status === 400) return void (await reply.text());
    const rows = await readRows(reply.body, "/api/queues", (row) => {
      if (!isNamed(row)) throw unexpectedReply("/api/queues", "lists a queue without a name");
      onQueue(row);
    });
    if (rows !== size) return;
    // The next page starts at `page` times its size, so a slightly smaller size starts it inside this one.
    size -= Math.ceil(PAGE_OVERLAP / page);
  }
}

function isNamed(row: Row): row is Row & QueueName {
  return typeof row.vhost === "string" && typeof row.name === "string";
}
