import { PairSet } from "../../../bytes/pair-set.js";
import { bufferOf, hashBytes, mix, viewOf } from "../../../bytes/words.js";
import { RequestBuilder, type Received } from "./builder.js";
import { metricsOf, type ReceivedMetric } from "./metrics.js";
import { PointCursor } from "./point.js";

/**
 * Sorts the points by time if some series has a later point before an earlier one, since Prometheus would refuse the
 * earlier point. Otherwise the requests are returned unchanged. Returns `undefined` if the sorted requests would exceed
 * `maxBytes`, which can happen because each change of metric repeats the metric's resource and description.
 */
export function inTimeOrder(pieces: Received[], maxBytes: number): Received[] | undefined {
  if (!hasSeriesOutOfOrder(pieces)) return pieces;
  const count = pieces.reduce((sum, { points }) => sum + points, 0);
  const metrics: { metric: ReceivedMetric; view: DataView }[] = [];
  // For each point: its metric's index, and where it starts and ends.
  const places = new Int32Array(count * 3);
  const times = new Float64Array(count);
  let index = 0;
  for (const metric of metricsIn(pieces)) {
    const point = new PointCursor(metric);
    for (const at = metrics.push({ metric, view: point.view }) - 1; point.next(); index++) {
      places.set([at, point.from, point.to], index * 3);
      times[index] = point.timeMs;
    }
  }
  const builder = new RequestBuilder();
  for (const point of Int32Array.from(times.keys()).sort((a, b) => times[a]! - times[b]! || a - b)) {
    const { metric, view } = metrics[places[point * 3]!]!;
    builder.add(metric, view, places[point * 3 + 1]!, places[point * 3 + 2]!);
    if (builder.bytes > maxBytes) return undefined;
  }
  return builder.finish();
}

/**
 * Whether some series has a later point before an earlier one. Series are identified by hashes, and a collision can
 * only cause a sort that was not needed.
 */
export function hasSeriesOutOfOrder(pieces: readonly Received[]): boolean {
  const series = new PairSet();
  const latestMs: number[] = [];
  const hashOf = (bytes: Buffer): number => hashBytes(viewOf(bytes), 0, bytes.length);
  let resource: { head: Buffer; hash: number } | undefined;
  for (const metric of metricsIn(pieces)) {
    if (resource?.head !== metric.resourceHead)
      resource = { head: metric.resourceHead, hash: hashOf(metric.resourceHead) };
    const ofMetric = mix(resource.hash, hashOf(metric.metricHead));
    for (const point = new PointCursor(metric); point.next();) {
      const id = series.intern(ofMetric, hashBytes(point.view, point.attributesFrom, point.attributesTo));
      if (id < latestMs.length && point.timeMs < latestMs[id]!) return true;
      latestMs[id] = point.timeMs;
    }
  }
  return false;
}

function* metricsIn(pieces: readonly Received[]): Generator<ReceivedMetric> {
  for (const { protobuf } of pieces) yield* metricsOf(bufferOf(protobuf));
}
