import { Blocks } from "../formats/prometheus/block.js";
import type { Scanners } from "../sources/prometheus/reader.js";
import type { Pool } from "../runtime/pool.js";

const BLOCK_BYTES = 2 << 20;
/** How much of a reply one worker gets to itself. */
const SHARE_BYTES = 16 << 20;

/** Has large replies of Prometheus text scanned on the pool's workers. */
export function scannersOn(pool: Pool, maxLineBytes: number): Scanners {
  return {
    blocks: new Blocks(Math.max(BLOCK_BYTES, maxLineBytes + 1), () => Math.max(2, pool.threads.length) + 1),
    scan: (task, replyBytes) => pool.run("scan", task, replyBytes / SHARE_BYTES),
  };
}
