import { prometheusName } from "../../../model/prometheus-names.js";
import { RequestBuilder, type Received } from "./builder.js";
import { describe, metricsOf } from "./metrics.js";
import { PointCursor } from "./point.js";

/** Keeps only the metrics of a valid request for whose Prometheus name `keep` returns true. */
export function filterMetrics(protobuf: Buffer, keep: (name: string) => boolean): Received[] {
  const builder = new RequestBuilder();
  for (const metric of metricsOf(protobuf)) {
    if (!keep(prometheusName(describe(metric)))) continue;
    for (const point = new PointCursor(metric); point.next();) builder.add(metric, point.view, point.from, point.to);
  }
  return builder.finish();
}
