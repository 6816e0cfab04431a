import { test } from "node:test";
import { ALONE, CLUSTER, startSite } from "../support/checks/rabbitmq-scenes.js";
import { playAct, titleOf } from "../support/checks/stage.js";

for (const version of [3, 4]) {
  for (const [setUp, size, acts] of [
    ["alone", 1, ALONE],
    ["as a cluster", 3, CLUSTER],
  ]) {
    test(`RabbitMQ ${version} ${setUp}`, async (t) => {
      const site = await startSite(t, version, size);
      for (const act of acts) await t.test(titleOf(act), (t) => playAct(t, act, site));
    });
  }
}
