/** A process that enqueues rising numbers until it is killed, and prints each one once it is committed. */
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { give, openDelivery } from "./harness.js";

const [stateDir, endpoint, first] = process.argv.slice(2);
const { delivery } = await openDelivery({ after() {} }, [{ endpoint, compression: "none" }], { stateDir });
for (let value = Number(first); ; value++) {
  await give(delivery.exporters[0], [value], { padding: "x".repeat(50_000) });
  writeSync(1, `${value}\n`);
  if (value % 3 === 0) await sleep(1);
}
