import * as z from "zod";
import { shownUrl } from "../runtime/http/route.js";
import { remoteKeys } from "../schema/remote.js";
import { url } from "../schema/values.js";
import { targetsOfGroups } from "./groups.js";
import type { DiscoveryKind } from "./kind.js";

const schema = z.strictObject({
  url: url.describe("A url that returns a list of targets in the format of Prometheus's `http_sd`."),
  ...remoteKeys,
});

export const httpKind: DiscoveryKind<z.output<typeof schema>> = {
  type: "http",
  schema,
  async open(config, limits) {
    const { HttpClient } = await import("../runtime/http/client.js");
    const client = new HttpClient(config.url, config, { maxBodyBytes: limits.max_body_size });
    const headers = { accept: "application/json", "x-prometheus-refresh-interval-seconds": `${config.refresh / 1000}` };
    return {
      async find() {
        const reply = await client.request({ headers });
        return targetsOfGroups(await reply.json(), `the reply of ${shownUrl(config.url)}`, { __meta_url: config.url });
      },
      close: () => client.close(),
    };
  },
};
