import type { OnReadOpts, Socket } from "node:net";
import { performance } from "node:perf_hooks";
import { borrowBuffer, borrowedCopy, returnBuffer, POOLED_BUFFER_BYTES } from "../../bytes/buffer-pool.js";

/** The read buffer shared by all sockets whose replies are short, so that those sockets need no buffer of their own. */
const sharedBuffer = Buffer.allocUnsafeSlow(POOLED_BUFFER_BYTES);
const LONG_REPLY_BYTES = POOLED_BUFFER_BYTES / 2;
const LARGE_READ_BYTES = POOLED_BUFFER_BYTES / 4;
/** Below this size, `Buffer.from` allocates from Node.js's own pool. */
const POOLED_BYTES = 4096;
const PAUSE_MS = 30;
/** With small kernel buffers each pause blocks the broker, so the pauses of one reply are limited to 2 s in all. */
const MAX_PAUSES = 64;

const idleTime = (): number => performance.nodeTiming.idleTime;

function copyOf(chunk: Uint8Array): Buffer {
  return chunk.length < POOLED_BYTES ? Buffer.from(chunk) : borrowedCopy(chunk);
}

/**
 * The `onread` option for a socket without TLS. undici's cost is mostly per read, not per byte, so this reads into
 * large pooled buffers instead of Node.js's 64 KiB ones. A broker that streams its reply while generating it would wake
 * the process for every small piece. With `mayPause`, the socket is paused briefly so that the kernel collects several
 * pieces. Use that only on loopback: over a network it would stall the sender. With 120,000 series in pieces of 32 KiB,
 * the benchmark gives 93 ms of CPU a round with pauses, and 130 ms without.
 */
export function largeReads(mayPause: boolean): OnReadOpts {
  let replyBytes = 0;
  let pauses = 0;
  let requested = 0;
  let idleMs = 0;

  const pause = (socket: Socket): void => {
    socket.pause();
    setTimeout(() => {
      idleMs = idleTime();
      socket.resume();
    }, PAUSE_MS);
  };

  return {
    buffer: () => (replyBytes >= LONG_REPLY_BYTES ? borrowBuffer() : sharedBuffer),
    callback(this: Socket, bytes, buffer) {
      const chunk = buffer.subarray(0, bytes);
      const large = bytes >= LARGE_READ_BYTES;
      this.push(large && buffer !== sharedBuffer ? chunk : copyOf(chunk));
      if (!large) returnBuffer(buffer.buffer);

      if (this.bytesWritten !== requested || this.bytesRead === bytes)
        [replyBytes, pauses, requested] = [0, 0, this.bytesWritten];
      if ((replyBytes += bytes) >= LONG_REPLY_BYTES && mayPause) {
        // Pause only if the process was idle before this small read, which shows that the sender is the slower side.
        const slept = idleTime() > idleMs;
        idleMs = idleTime();
        // Pause after undici has consumed the chunk, because undici resumes the socket when it asks for more.
        if (slept && !large && pauses++ < MAX_PAUSES) process.nextTick(pause, this);
      }
      return this.readableLength < LARGE_READ_BYTES;
    },
  };
}
