/** The field numbers of the OTLP messages. All code that reads or writes OTLP takes them from here. */

/** An export request, and the two levels that group its metrics or log records by resource and by scope. */
export const REQUEST = { resources: 1 } as const;
export const BY_RESOURCE = { resource: 1, scopes: 2, schemaUrl: 3 } as const;
export const BY_SCOPE = { scope: 1, items: 2, schemaUrl: 3 } as const;
export const RESPONSE = { partialSuccess: 1 } as const;
export const PARTIAL_SUCCESS = { rejected: 1, errorMessage: 2 } as const;

export const RESOURCE = { attributes: 1, droppedAttributesCount: 2 } as const;
export const SCOPE = { name: 1, version: 2, attributes: 3, droppedAttributesCount: 4 } as const;
export const KEY_VALUE = { key: 1, value: 2 } as const;
export const ANY_VALUE = {
  stringValue: 1,
  boolValue: 2,
  intValue: 3,
  doubleValue: 4,
  arrayValue: 5,
  kvlistValue: 6,
  bytesValue: 7,
} as const;
/** ArrayValue and KeyValueList. */
export const VALUE_LIST = { values: 1 } as const;

export const METRIC = {
  name: 1,
  description: 2,
  unit: 3,
  gauge: 5,
  sum: 7,
  histogram: 9,
  exponentialHistogram: 10,
  summary: 11,
  metadata: 12,
} as const;
/** The message of a metric that holds its points: Gauge, Sum, Histogram, ExponentialHistogram or Summary. */
export const DATA = { dataPoints: 1, aggregationTemporality: 2, isMonotonic: 3 } as const;

/** The fields that all points have. */
export const POINT = { startTimeUnixNano: 2, timeUnixNano: 3 } as const;
/** The fields that the points of histograms, exponential histograms and summaries have. */
export const DISTRIBUTION = { ...POINT, count: 4, sum: 5 } as const;
export const NUMBER_POINT = { ...POINT, asDouble: 4, exemplars: 5, asInt: 6, attributes: 7, flags: 8 } as const;
export const HISTOGRAM_POINT = {
  ...DISTRIBUTION,
  bucketCounts: 6,
  explicitBounds: 7,
  exemplars: 8,
  attributes: 9,
  flags: 10,
  min: 11,
  max: 12,
} as const;
export const EXPONENTIAL_POINT = {
  ...DISTRIBUTION,
  attributes: 1,
  scale: 6,
  zeroCount: 7,
  positive: 8,
  negative: 9,
  flags: 10,
  exemplars: 11,
  min: 12,
  max: 13,
  zeroThreshold: 14,
} as const;
export const BUCKETS = { offset: 1, bucketCounts: 2 } as const;
export const SUMMARY_POINT = { ...DISTRIBUTION, quantileValues: 6, attributes: 7, flags: 8 } as const;
export const QUANTILE = { quantile: 1, value: 2 } as const;
export const EXEMPLAR = {
  timeUnixNano: 2,
  asDouble: 3,
  spanId: 4,
  traceId: 5,
  asInt: 6,
  filteredAttributes: 7,
} as const;

export const LOG_RECORD = {
  timeUnixNano: 1,
  severityNumber: 2,
  severityText: 3,
  body: 5,
  attributes: 6,
  droppedAttributesCount: 7,
  flags: 8,
  traceId: 9,
  spanId: 10,
  observedTimeUnixNano: 11,
  eventName: 12,
} as const;

/** The values of `aggregationTemporality`. */
export const TEMPORALITY = { delta: 1, cumulative: 2 } as const;
/** The bit in a point's `flags` that marks its series as stale. */
export const NO_RECORDED_VALUE = 1;
