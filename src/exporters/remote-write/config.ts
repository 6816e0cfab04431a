import * as z from "zod";
import { flag, url } from "../../schema/values.js";
import { exporterKeys } from "../config.js";

const OWN_HEADERS = /^(content-type|content-encoding|user-agent|x-prometheus-remote-write-version)$/i;

export const schema = z.strictObject({
  type: z.literal("prometheus_remote_write").describe("Prometheus remote write."),
  endpoint: url.describe("Used as written, such as `http://127.0.0.1:9090/api/v1/write`."),
  version: z
    .enum(["1.0", "2.0"])
    .default("1.0")
    .describe("The protocol's version. A backend that does not take `2.0` is sent `1.0`."),
  target_info: flag
    .default(true)
    .describe("Add a `target_info` series with each resource's attributes. A scraped one is sent either way."),
  ...exporterKeys,
  headers: exporterKeys.headers.refine(
    (headers) => !Object.keys(headers).some((name) => OWN_HEADERS.test(name)),
    "remote write sets Content-Type, Content-Encoding, User-Agent and its version header itself",
  ),
});

export type RemoteWriteConfig = z.output<typeof schema>;
