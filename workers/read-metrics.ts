import { move, transferableSymbol, valueSymbol } from "piscina";
import { readMetrics, type ReadTask } from "../src/formats/otlp/read/read.js";

/** The pieces are transferred to the main thread, since copies would stay here until the next full garbage collection. */
export default async function (task: ReadTask): Promise<object> {
  const reading = await readMetrics(task);
  const buffers = "pieces" in reading ? reading.pieces.map(({ protobuf }) => protobuf.buffer) : [];
  return move({ [transferableSymbol]: buffers, [valueSymbol]: reading });
}
