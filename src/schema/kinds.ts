import * as z from "zod";

type Part<Config> = z.ZodType<Config> & z.core.$ZodTypeDiscriminable;

/**
 * Combines the schemas of several types of broker, exporter or receiver into one schema, in which the `type` key
 * selects which applies.
 */
export function anyKindOf<Config>(rows: readonly { readonly schema: Part<Config> }[]): z.ZodType<Config> {
  return z.discriminatedUnion("type", rows.map(({ schema }) => schema) as [Part<Config>, ...Part<Config>[]]);
}
