import type { ProtobufWriter } from "../../bytes/protobuf.js";
import { writeAttribute } from "../attributes.js";
import type { Labels } from "../../model/metric.js";
import { BY_SCOPE, SCOPE } from "./fields.js";

const GATEWAY_SCOPE: Labels = { otel_scope_name: "brokerscope" };

/**
 * Writes the scope and schema URL of a ScopeMetrics or ScopeLogs. The gateway's own scope has no version, which
 * VictoriaMetrics would turn into a label that renames every series at each upgrade.
 */
export function writeScope(writer: ProtobufWriter, labels: Labels = GATEWAY_SCOPE): void {
  const { otel_scope_name: name, otel_scope_version: version, otel_scope_schema_url: schemaUrl, ...rest } = labels;
  const scope = writer.begin(BY_SCOPE.scope);
  if (name) writer.string(SCOPE.name, name);
  if (version) writer.string(SCOPE.version, version);
  for (const [key, value] of Object.entries(rest))
    writeAttribute(writer, SCOPE.attributes, key.slice("otel_scope_".length), value);
  writer.end(scope);
  if (schemaUrl) writer.string(BY_SCOPE.schemaUrl, schemaUrl);
}
