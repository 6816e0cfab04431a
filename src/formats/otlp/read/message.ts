/**
 * Finds fields in a protobuf message that is known to be valid. These helpers allocate, so they suit code that runs
 * once for each metric, and not for each point.
 */
import { ProtobufReader } from "../../../bytes/protobuf.js";

const EMPTY: Buffer = Buffer.alloc(0);

/** Returns a reader positioned at the first field with that number, if the message has one. */
export function fieldIn(message: Buffer, field: number): ProtobufReader | undefined {
  for (const fields = new ProtobufReader(message); fields.next();) if (fields.field === field) return fields;
  return undefined;
}

/** A nested message. It is empty if the field is absent. */
export function messageIn(message: Buffer, field: number): Buffer {
  return fieldIn(message, field)?.payload() ?? EMPTY;
}

export function stringIn(message: Buffer, field: number): string {
  return fieldIn(message, field)?.string() ?? "";
}

export function doubleIn(message: Buffer, field: number): number {
  const found = fieldIn(message, field);
  return found ? message.readDoubleLE(found.from) : 0;
}

/** The payloads of a repeated field. */
export function* payloadsIn(message: Buffer, field: number): Generator<Buffer> {
  for (const fields = new ProtobufReader(message); fields.next();) if (fields.field === field) yield fields.payload();
}

/** A repeated varint field, whether it is packed or not. */
export function varintsIn(message: Buffer, field: number): number[] {
  const numbers = [];
  for (const fields = new ProtobufReader(message); fields.next();) {
    if (fields.field !== field) continue;
    for (const list = fields.message(); !list.isDone;) numbers.push(list.varint());
  }
  return numbers;
}

/** The message without the fields for whose number `isLeftOut` holds. */
export function fieldsWithout(message: Buffer, isLeftOut: (field: number) => boolean): Buffer {
  const chunks = [];
  let from = 0;
  for (let fields = new ProtobufReader(message), start = 0; fields.next(); start = fields.to) {
    if (!isLeftOut(fields.field)) continue;
    if (start > from) chunks.push(message.subarray(from, start));
    from = fields.to;
  }
  if (from < message.length) chunks.push(message.subarray(from));
  return chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
}
