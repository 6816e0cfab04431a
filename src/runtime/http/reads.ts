import type { OnReadOpts, Socket } from "node:net";
import { performance } from "node:perf_hooks";
import { borrowBuffer, returnBuffer, POOLED_BUFFER_BYTES } from "../../bytes/buffer-pool.js";

/** Serves every socket whose replies are short, so that none of those holds a buffer of its own. */
const common = Buffer.allocUnsafeSlow(POOLED_BUFFER_BYTES);
const LONG_REPLY_BYTES = POOLED_BUFFER_BYTES / 2;
const LARGE_READ_BYTES = POOLED_BUFFER_BYTES / 4;
/** Node.js cuts a smaller buffer from a pool of its own. */
const POOLED_BYTES = 4096;
const REST_MS = 30;
/** Where the kernel's buffers are small, each rest holds the broker up. So a reply is never delayed by more than 2 s. */
const MAX_RESTS = 64;

const idleTime = (): number => performance.nodeTiming.idleTime;

function copyOf(chunk: Uint8Array): Buffer {
  if (chunk.length < POOLED_BYTES) return Buffer.from(chunk);
  const copy = borrowBuffer(chunk.length).subarray(0, chunk.length);
  copy.set(chunk);
  return copy;
}

/**
 * How one plain connection reads. Each read costs more on its way through undici than its bytes do, so they are made few
 * and large, where Node.js by itself would take 64 KiB at most. They are passed on in borrowed buffers.
 *
 * A broker that sends while it prints would wake the process for every piece. With `mayRest`, the socket then rests
 * while the kernel gathers some. That is for peers on this host: over a network it would stall the sender.
 * With 120,000 series in pieces of 32 KiB, the benchmark gives 93 ms of CPU a round with rests, and 130 ms without.
 */
export function largeReads(mayRest: boolean): OnReadOpts {
  let replyBytes = 0;
  let rests = 0;
  let requested = 0;
  let idleMs = 0;

  const rest = (socket: Socket): void => {
    socket.pause();
    setTimeout(() => {
      idleMs = idleTime();
      socket.resume();
    }, REST_MS);
  };

  return {
    buffer: () => (replyBytes >= LONG_REPLY_BYTES ? borrowBuffer() : common),
    callback(this: Socket, bytes, buffer) {
      const chunk = buffer.subarray(0, bytes);
      const large = bytes >= LARGE_READ_BYTES;
      this.push(large && buffer !== common ? chunk : copyOf(chunk));
      if (!large) returnBuffer(buffer.buffer);

      if (this.bytesWritten !== requested || this.bytesRead === bytes)
        [replyBytes, rests, requested] = [0, 0, this.bytesWritten];
      if ((replyBytes += bytes) >= LONG_REPLY_BYTES && mayRest) {
        // A sender that is held up has more at once. Only a read that the process slept for shows a slow one.
        const slept = idleTime() > idleMs;
        idleMs = idleTime();
        // After undici has had the chunk, since its asking for more would end the rest.
        if (slept && !large && rests++ < MAX_RESTS) process.nextTick(rest, this);
      }
      return this.readableLength < LARGE_READ_BYTES;
    },
  };
}
