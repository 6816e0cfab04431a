import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import type { Signal } from "../payload.js";
import { BY_RESOURCE, BY_SCOPE, DATA, REQUEST } from "./fields.js";
import { POINT_TYPES } from "./read/metrics.js";

const TO_ITEMS = [[REQUEST.resources], [BY_RESOURCE.scopes], [BY_SCOPE.items]];
/** The field numbers that lead from a request down to its points: resource, scope, metric, its data, and point. */
const PATHS: Record<Signal, readonly (readonly number[])[]> = {
  metrics: [...TO_ITEMS, Object.keys(POINT_TYPES).map(Number), [DATA.dataPoints]],
  logs: TO_ITEMS,
};

export interface Half {
  readonly protobuf: Buffer;
  readonly points: number;
}

/** Cuts a request of two or more points in two. Each half repeats the resources, scopes and metrics that it needs. */
export function halve(protobuf: Buffer, points: number, signal: Signal): [Half, Half] {
  const middle = Math.ceil(points / 2);
  return [slice(protobuf, signal, 0, middle), slice(protobuf, signal, middle, Infinity)];
}

/** Splits a request in two between its resources. Returns `undefined` if the request has only one resource. */
export function separate(protobuf: Buffer, signal: Signal): [Half, Half] | undefined {
  const ends: number[] = [];
  for (const resources = new ProtobufReader(protobuf); resources.next();) ends.push(resources.to);
  if (ends.length < 2) return undefined;
  const middle = ends[(ends.length >> 1) - 1];
  const whole = (part: Buffer): Half => slice(part, signal, 0, Infinity);
  return [whole(protobuf.subarray(0, middle)), whole(protobuf.subarray(middle))];
}

function slice(protobuf: Buffer, signal: Signal, first: number, end: number): Half {
  const path = PATHS[signal];
  const writer = new ProtobufWriter(protobuf.length);
  let index = 0;
  let points = 0;

  const copy = (fields: ProtobufReader, depth: number): void => {
    for (let start = fields.to; fields.next(); start = fields.to) {
      const onPath = path[depth]!.includes(fields.field);
      if (onPath && depth < path.length - 1) {
        const before = { length: writer.length, points };
        const nested = writer.beginLong(fields.field);
        copy(fields.message(), depth + 1);
        writer.endLong(nested);
        if (points === before.points) writer.length = before.length;
        continue;
      }
      if (onPath && (index++ < first || index > end)) continue;
      if (onPath) points++;
      writer.raw(protobuf.subarray(start, fields.to));
    }
  };
  copy(new ProtobufReader(protobuf), 0);
  return { protobuf: writer.written(), points };
}
