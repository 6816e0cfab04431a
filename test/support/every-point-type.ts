import { attributes, counter, gauge, histogram, point, TIME } from "./receiving.js";

export const START = "1798761500000000000";
const exemplar = {
  timeUnixNano: TIME,
  asDouble: 0.3,
  spanId: "0102030405060708",
  traceId: "0102030405060708090a0b0c0d0e0f10",
  filteredAttributes: attributes({ user: "ann" }),
};
const typed = {
  "http.status": { intValue: "-404" },
  cached: { boolValue: true },
  share: { doubleValue: 0.5 },
  raw: { bytesValue: "AQID" },
  list: { arrayValue: { values: [{ stringValue: "ü" }, { intValue: "1" }] } },
  map: { kvlistValue: { values: attributes({ a: "b" }) } },
};
const exponential = point(
  { route: "/" },
  {
    count: "311",
    sum: 70,
    scale: 9,
    zeroCount: "1",
    zeroThreshold: 1e-9,
    positive: { offset: -3, bucketCounts: ["1", "300", "0", "4"] },
    negative: { offset: 2, bucketCounts: ["5"] },
    min: -2,
    max: 3,
  },
);
const buckets = { count: "6", sum: 4.5, bucketCounts: ["1", "2", "3"], explicitBounds: [0.1, 1], min: 0, max: 2 };
const quantiles = { count: "3", sum: 6, quantileValues: [{ quantile: 0.5, value: 2 }] };

/** Synthetic, in the form of OTLP/JSON. */
export const EVERY_TYPE = {
  resourceMetrics: [
    {
      resource: {
        attributes: attributes({
          "service.name": "shop",
          "service.namespace": "prod",
          "service.instance.id": "pod-1",
          "process.pid": { intValue: "7" },
        }),
      },
      schemaUrl: "https://opentelemetry.io/schemas/1.30.0",
      scopeMetrics: [
        {
          scope: { name: "lib", version: "1.2" },
          metrics: [
            { ...gauge("cpu.share", point(typed, { asDouble: 0.25 }), point({ cpu: "1" }, { flags: 1 })), unit: "1" },
            {
              ...counter(
                "bytes.sent",
                point({ job: "batch" }, { startTimeUnixNano: START, asInt: "12", exemplars: [exemplar] }),
              ),
              description: "What was sent.",
            },
            { name: "changes", sum: { aggregationTemporality: 1, dataPoints: [point({ a: "b" }, { asInt: "-1" })] } },
            { ...histogram("wait", point({ route: "/" }, { ...buckets, exemplars: [exemplar] })), unit: "s" },
            { name: "size", exponentialHistogram: { aggregationTemporality: 2, dataPoints: [exponential] } },
            { name: "pause", summary: { dataPoints: [point({ gc: "young" }, quantiles)] } },
          ],
        },
      ],
    },
  ],
};
