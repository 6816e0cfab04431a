import { FIXED32, FIXED64, ProtobufWriter, tag, VARINT } from "../../bytes/protobuf.js";
import type { Signal } from "./encoding.js";
import { REQUESTS, type Field, type Message } from "./json-schema.js";

/** Undoes `toJson`, for a request that has to be split or sent in another protocol. That is rare, so this is plain. */
export function fromJson(json: Buffer, signal: Signal): Buffer {
  const writer = new ProtobufWriter(json.length >> 1);
  writeMessage(writer, REQUESTS[signal], JSON.parse(json.toString()) as Record<string, unknown>);
  return writer.written();
}

function writeMessage(writer: ProtobufWriter, type: Message, object: Record<string, unknown>): void {
  for (const field of type) {
    const value = field && object[field.name];
    if (!field || value === undefined) continue;
    if (!field.repeated) writeField(writer, field, value);
    else if (typeof field.type !== "string") for (const item of value as unknown[]) writeField(writer, field, item);
    else {
      const packed = writer.begin(field.number);
      for (const item of value as Fixed[]) writeFixed(writer, field.type, item);
      writer.end(packed);
    }
  }
}

type Fixed = string | number;

function writeField(writer: ProtobufWriter, { number, type }: Field, value: unknown): void {
  switch (type) {
    case "string":
      return writer.string(number, value as string);
    case "id":
    case "bytes":
      return writer.bytes(number, Buffer.from(value as string, type === "id" ? "hex" : "base64"));
    case "bool":
    case "uint32":
      return writer.uint32(number, Number(value));
    case "int64": {
      const bytes = [tag(number, VARINT)];
      let bits = BigInt.asUintN(64, BigInt(value as string));
      for (; bits >= 0x80n; bits >>= 7n) bytes.push(Number(bits & 0x7fn) | 0x80);
      return writer.raw(Uint8Array.of(...bytes, Number(bits)));
    }
    case "fixed32":
    case "fixed64":
    case "sfixed64":
    case "double":
      writer.varint(tag(number, type === "fixed32" ? FIXED32 : FIXED64));
      return writeFixed(writer, type, value as Fixed);
    default: {
      const start = writer.begin(number);
      writeMessage(writer, type, value as Record<string, unknown>);
      writer.end(start);
    }
  }
}

function writeFixed(writer: ProtobufWriter, type: Field["type"], value: Fixed): void {
  writer.reserve(8);
  const { buffer, length } = writer;
  if (type === "double") writer.length = buffer.writeDoubleLE(Number(value), length);
  else if (type === "fixed32") writer.length = buffer.writeUInt32LE(Number(value), length);
  else writer.length = buffer.writeBigUInt64LE(BigInt.asUintN(64, BigInt(value)), length);
}
