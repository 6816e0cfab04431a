import * as z from "zod";

type Part<Config> = z.ZodType<Config> & z.core.$ZodTypeDiscriminable;

/** A schema that accepts the configuration of any of the given kinds, selected by the `type` key. */
export function anyKindOf<Config>(rows: readonly { readonly schema: Part<Config> }[]): z.ZodType<Config> {
  return z.discriminatedUnion("type", rows.map(({ schema }) => schema) as [Part<Config>, ...Part<Config>[]]);
}
