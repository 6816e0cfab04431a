import { GatewayError } from "../../model/errors.js";

const MIB = 2 ** 20;
/** The bodies in memory may take this much together, or `max_request_size` if that is more. */
const MIN_BYTES = 64 * MIB;
/**
 * Small bodies get this much extra memory beyond the shared limit, so that large or stalled uploads cannot lock them
 * out.
 */
const EXTRA_ROOM = [
  { upToBytes: 64 << 10, bytes: 32 * MIB },
  { upToBytes: MIB, bytes: 16 * MIB },
];
/** What a request costs before its first byte: its socket, its streams and its headers. */
const REQUEST_BYTES = 8 << 10;

/** The memory that one request holds. */
export interface BodyClaim {
  /** Reserves memory for a body of `bytes` in all, or throws `BUSY` if too little is left. */
  growTo(bytes: number): void;
  /** Returns how many bytes were claimed. */
  release(): number;
}

/** Bounds the memory of the request bodies that are arriving or waiting. They are held compressed, as they were sent. */
export class BodyBudget {
  maxRequestBytes = 0;
  #usedBytes = 0;

  claim(): BodyClaim {
    let claimed = 0;
    return {
      growTo: (bytes) => {
        const more = bytes + REQUEST_BYTES - claimed;
        if (more <= 0) return;
        const extra = EXTRA_ROOM.find(({ upToBytes }) => bytes <= upToBytes)?.bytes ?? MIB;
        if (this.#usedBytes + more > Math.max(MIN_BYTES, this.maxRequestBytes) + extra) {
          throw new GatewayError("BUSY", { message: "too much data is arriving at once", hint: "send it again" });
        }
        this.#usedBytes += more;
        claimed += more;
      },
      release: () => {
        this.#usedBytes -= claimed;
        return claimed;
      },
    };
  }
}
