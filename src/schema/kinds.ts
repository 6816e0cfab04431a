import * as z from "zod";

type Part<Config> = z.ZodType<Config> & z.core.$ZodTypeDiscriminable;

/** An entry of any row of a table, told apart by its `type`. */
export function anyKindOf<Config>(rows: readonly { readonly schema: Part<Config> }[]): z.ZodType<Config> {
  return z.discriminatedUnion("type", rows.map(({ schema }) => schema) as [Part<Config>, ...Part<Config>[]]);
}
