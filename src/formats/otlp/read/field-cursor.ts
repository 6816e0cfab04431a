import { DELIMITED, FIXED64, VARINT } from "../../../bytes/protobuf.js";

/** Reads the fields of valid protobuf in the loops over points, where `ProtobufReader`'s checks and objects would tell. */
export class FieldCursor {
  key = 0;
  /** Where the payload starts. */
  from = 0;
  /** The low 32 bits of a varint. */
  value = 0;

  constructor(public view: DataView) {}

  /** Reads the field at `at`, and returns where it ends. */
  read(at: number): number {
    const from = (this.from = this.#varint(at));
    const wireType = (this.key = this.value) & 7;
    if (wireType === DELIMITED) return (this.from = this.#varint(from)) + this.value;
    return wireType === VARINT ? this.#varint(from) : from + (wireType === FIXED64 ? 8 : 4);
  }

  #varint(from: number): number {
    const { view } = this;
    let at = from;
    let byte = view.getUint8(at++);
    let value = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      byte = view.getUint8(at++);
      if (shift < 32) value |= (byte & 0x7f) << shift;
    }
    this.value = value;
    return at;
  }
}
