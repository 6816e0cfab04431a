import * as z from "zod";
import { remoteKeys } from "../schema/remote.js";
import { interval, url } from "../schema/values.js";

export const telemetry = z.strictObject({
  endpoint: url.default("http://127.0.0.1:4318").describe("`/v1/metrics` is appended unless it is there."),
  interval: interval.prefault("1m").describe("How often to send."),
  ...remoteKeys,
});

export type TelemetryConfig = z.output<typeof telemetry>;
