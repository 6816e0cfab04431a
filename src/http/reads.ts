import type { OnReadOpts, Socket } from "node:net";
import { borrowBuffer, giveBack, SPARE_BYTES } from "../bytes/spare-buffers.js";

/** Serves every socket that is idle or slow, so that none holds a buffer of its own for long. */
const common = Buffer.allocUnsafeSlow(SPARE_BYTES);
const LARGE_READ_BYTES = SPARE_BYTES / 4;

/**
 * How one plain socket reads. Node.js reads 64 KiB at a time by itself, and each read costs more on its way through
 * undici than its bytes do. While reads are large, each goes into a borrowed buffer that is passed on uncopied.
 */
export function largeReads(): OnReadOpts {
  let large = false;
  return {
    buffer: () => (large ? borrowBuffer() : common),
    callback(this: Socket, bytes, buffer) {
      const chunk = buffer.subarray(0, bytes);
      large = bytes >= LARGE_READ_BYTES;
      this.push(large && buffer !== common ? chunk : Buffer.from(chunk));
      if (!large) giveBack(buffer.buffer);
      return this.readableLength < LARGE_READ_BYTES;
    },
  };
}
