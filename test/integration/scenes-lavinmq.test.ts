import { describe, test } from "node:test";
import { ACTS, startSite } from "../support/checks/lavinmq-scenes.js";
import { playAct, titleOf } from "../support/checks/stage.js";

describe("LavinMQ's recorded incidents", { concurrency: 4 }, () => {
  for (const act of ACTS) test(titleOf(act), async (t) => playAct(t, act, await startSite(t, act)));
});
