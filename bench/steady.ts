/** Measures one collector on one workload over several rounds, from the scrape to the compressed push. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Launched } from "../tools/rig/programs.js";
import { tally } from "./arrivals.js";
import {
  scoped,
  SEED,
  sourceConfig,
  startGateway,
  startMeter,
  startPeers,
  storedSeries,
  type CpuUse,
  type Peer,
  type RunningGateway,
  type Settings,
} from "./rig.js";
import { startBackend, startBroker, startGrpcBackend } from "./servers.js";
import { lavinmqWorkload, type LavinmqOptions, type RoundBody, type Workload } from "./workloads.js";

export interface Pace {
  readonly warm?: number;
  readonly measured?: number;
  /** The number of different reply bodies. A longer run repeats them. */
  readonly distinct?: number;
  readonly interval?: string;
}

/** The replies of each broker, rendered ahead so that every collector gets the same bytes. */
export interface Script {
  readonly brokers: readonly { workload: Workload; rounds: readonly RoundBody[] }[];
  readonly warm: number;
  readonly measured: number;
  readonly interval: string;
}

export interface RunOptions {
  /** The collector to measure in place of the gateway. */
  readonly peer?: Peer;
  readonly withHost?: boolean;
  readonly roundTripMs?: number;
  readonly settings?: Settings;
  readonly broker?: Settings;
  /** Settings of the exporter, or `false` for a gateway that only collects. */
  readonly exporter?: Settings | false;
  /** Another command than the packaged gateway. */
  readonly command?: string;
  /** The fewest points that must arrive in a round for the measurement to count. */
  readonly minPoints?: number;
  readonly whileRunning?: (gateway: RunningGateway, finished: Promise<unknown>) => Promise<void>;
}

/** The cost of one round of all the brokers. */
export interface Measured extends CpuUse {
  readonly bytes: number;
  readonly points: number;
  /** The mean of the gateway's own `brokerscope.backlog.age`. */
  readonly backlogSeconds: number;
}

export function prepare(workloads: readonly Workload[], pace: Pace = {}): Script {
  const { warm = 5, measured = 12, distinct = warm + measured, interval = "1s" } = pace;
  const brokers = workloads.map((workload) => {
    const bodies = Array.from({ length: distinct }, () => workload.next());
    return { workload, rounds: Array.from({ length: warm + measured }, (_, index) => bodies[index % distinct]!) };
  });
  return { brokers, warm, measured, interval };
}

/** LavinMQ brokers, each with names of its own. */
export function lavinmqScript(options: LavinmqOptions & { brokers?: number }, pace?: Pace): Script {
  const workloadOf = (_: unknown, index: number) => lavinmqWorkload({ ...options, seed: SEED + index * 7919 });
  return prepare(Array.from({ length: options.brokers ?? 1 }, workloadOf), pace);
}

/**
 * CPU is that of the whole process, from the first measured request to the request after the last. Fails unless every
 * round's depths arrived.
 */
export function steadyState(
  { brokers, warm, measured, interval }: Script,
  options: RunOptions = {},
): Promise<Measured> {
  const { peer, withHost, roundTripMs, settings, broker, exporter = {}, command, minPoints = 0 } = options;
  const { workload } = brokers[0]!;
  const count = warm + measured;
  return scoped(async (t) => {
    let children: Launched[] = [];
    let readMeter: () => CpuUse;
    let use: CpuUse | undefined;
    let asked = 0;
    let finish: () => void;
    const finished = new Promise<void>((resolve) => (finish = resolve));
    // Collectors spread their targets over the interval, so a round is counted as one request for each broker.
    const onRound = (): void => {
      const round = asked++ / brokers.length;
      if (round === warm) readMeter = startMeter(children, measured);
      if (round === count) use = readMeter();
      if (asked === (count + 1) * brokers.length) finish();
    };
    const backend = await (exporter && exporter.protocol === "grpc"
      ? startGrpcBackend(t)
      : startBackend(t, roundTripMs));
    const brokerUrls = await Promise.all(brokers.map((each) => startBroker(t, each.workload, each.rounds, onRound)));

    const exporters = exporter ? [{ type: "otlp", endpoint: backend.url, ...exporter }] : [];
    const gateway = peer
      ? undefined
      : await startGateway(
          t,
          { interval, exporters, ...sourceConfig(workload, brokerUrls, broker), ...settings },
          command,
        );
    children = gateway
      ? [gateway.child]
      : await startPeers(t, {
          peer: peer!,
          families: workload.families,
          brokerUrls,
          backendUrl: backend.url,
          interval,
          withHost,
        });
    const died = Promise.race(children.map((child) => child.exited.then(() => child.output.stderr)));
    const ended = Promise.race([finished, died]);
    if (gateway) await options.whileRunning?.(gateway, ended);
    assert.equal(await ended, undefined, "the collector ran to the end");
    // The peers send what is left of a scrape within about a second.
    await (gateway ? gateway.settled() : sleep(4000));
    const requests = [...backend.requests];
    if (!exporter) assert.ok((await storedSeries(gateway!)) >= minPoints, "the series were stored");
    await gateway?.stop();
    if (!exporter) return { ...use!, bytes: 0, points: 0, backlogSeconds: 0 };

    const totals = tally(requests);
    const arrived = workload.depthNames.map((name) => totals.get(name)).find(Boolean)?.sum ?? 0;
    const depth = brokers.flatMap(({ rounds }) => rounds).reduce((total, round) => total + round.depth, 0);
    if (exporter.idle_interval) assert.ok(arrived > depth / 4, "the depths of the busy queues arrived");
    else
      assert.equal(
        arrived,
        depth,
        `depths are missing:\n${children[0]!.output.stderr
          .match(/^.*"error".*$/gm)
          ?.slice(0, 5)
          .join("\n")}`,
      );
    const points = [...totals.values()].reduce((total, each) => total + each.points, 0) / count;
    assert.ok(points >= minPoints, `${points} points a round arrived, not ${minPoints}`);
    const age = totals.get("brokerscope.backlog.age");
    return {
      ...use!,
      bytes: requests.reduce((total, { body }) => total + body.length, 0) / count,
      points,
      backlogSeconds: age ? age.sum / age.points : 0,
    };
  });
}
