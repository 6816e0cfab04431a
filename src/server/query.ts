import type { FastifyRequest } from "fastify";
import type * as z from "zod";
import { GatewayError } from "../model/errors.js";

/** A request's query, or `BAD_REQUEST`. */
export function queryOf<Query>({ query }: FastifyRequest, schema: z.ZodType<Query>): Query {
  const { data, error } = schema.safeParse(query);
  if (!error) return data;
  const { path, code, message } = error.issues[0]!;
  const fault = code === "invalid_type" ? " must be given, and only once" : `: ${message}`;
  throw new GatewayError("BAD_REQUEST", { message: `the parameter ${String(path[0])}${fault}` });
}

/** The path by which a peer is asked the same, for its own brokers alone. */
export function forPeer({ url }: FastifyRequest): string {
  return `${url}${url.includes("?") ? "&" : "?"}local`;
}
