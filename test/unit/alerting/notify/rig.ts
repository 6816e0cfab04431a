/** A dispatcher with its silences and saved state, fed by alerts that the test starts and ends by hand. */
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { pino } from "pino";
import { Dispatcher } from "../../../../src/alerting/notify/dispatcher.js";
import { notifiedLabels } from "../../../../src/alerting/state/notified-labels.js";
import { Silences } from "../../../../src/alerting/silences/silences.js";
import { alertId } from "../../../../src/alerting/state/alert.js";
import { parseConfig } from "../../../../src/config/load.js";
import { StateStore } from "../../../../src/runtime/state/saved-state.js";
import { defer, eventually, fakeClock, temporaryDirectory } from "../../../../tools/rig/basics.js";

export const [SECOND, MINUTE] = [1000, 60_000];
export const TURN_MS = 35 * SECOND;

export function fakeFeed(clock, node) {
  const [open, ends] = [new Map(), new Map()];
  const feed = {
    revision: 0,
    firing: () => [...open.values()],
    endOf: (id) => ends.get(id),
    /** Starts an alert for a queue, or for the whole node if `queue` is undefined. */
    fire(queue, { check = "QueueStuck", severity = "warning", team, on = node, ...fields } = {}) {
      const subject = queue === undefined ? {} : { vhost: "/", queue };
      const about = { check, target: `rabbitmq/${on}`, subject };
      const alert = {
        ...about,
        id: alertId(about),
        labels: { alertname: check, severity, broker_node: on, ...subject, ...(team && { team }) },
        ...{ severity, state: "firing", startsAtMs: clock.now(), rank: 0, related: [], culprits: [] },
        summary: `Queue ${queue} is stuck`,
        advice: "Restart its consumer.",
        ...fields,
      };
      open.set(alert.id, alert);
      ends.delete(alert.id);
      feed.revision++;
      return alert;
    },
    update(alert, fields) {
      Object.assign(alert, fields);
      feed.revision++;
    },
    end({ id }, reason = "resolved", fields = {}) {
      open.delete(id);
      ends.set(id, { reason, timeMs: clock.now(), ...fields });
      feed.revision++;
    },
  };
  return feed;
}

export async function startDispatcher(t, notify, options = {}) {
  const { clock = fakeClock(), node = "mq-1", stateDir = temporaryDirectory(t), externalUrl } = options;
  const logs = [];
  const log = pino({ base: null }, { write: (line) => logs.push(JSON.parse(line)) });
  let store;
  const rig = {
    ...{ clock, node, stateDir, logs },
    feed: fakeFeed(clock, node),
    /** The rigs whose logs this one reads. */
    peers: [],
    status: () => rig.dispatcher.status(),
    reload: (given) => rig.dispatcher.configure(parseConfig({ notify: (notify = given) }).notify),
    async start(given = notify) {
      store = new StateStore(rig.stateDir, log, false);
      const limits = () => parseConfig({}).silences;
      const onChange = () => rig.dispatcher.silencesChanged();
      const silences = (rig.silences = new Silences({ state: store.folder("silences"), clock, log, limits, onChange }));
      rig.dispatcher = new Dispatcher({
        ...{ state: store.folder("notify"), stateDir: rig.stateDir, clock, log },
        externalUrl: () => externalUrl,
        isSilenced: (alert, nowMs) => silences.isSilenced(notifiedLabels(alert), nowMs),
        nextSilenceChangeMs: (nowMs) => silences.nextChangeMs(nowMs),
        notificationDue: () => rig.dispatcher.review(),
        changesBefore: (alert) => alert.changes ?? [],
        peerLogs: () => ({
          answering: rig.peers.map((peer) => ({ goesFirst: peer.node < node, logs: peer.dispatcher.sharedLogs() })),
          isStarting: false,
          turnMs: TURN_MS,
          pollAgain: () => ({ isDone: true }),
        }),
      });
      await rig.reload(given);
    },
    async stop() {
      await rig.dispatcher.close();
      await store.close();
    },
    /** Lets time pass and plays a round, without waiting for what it sends. */
    round(elapsedMs = 15 * SECOND) {
      clock.advance(elapsedMs);
      rig.dispatcher.take(rig.feed);
      if (rig.peers.length > 0) rig.dispatcher.review();
    },
    /** Plays a round, and waits until each notifier has delivered everything or has failed. */
    async step(elapsedMs) {
      rig.round(elapsedMs);
      const isSettled = () => rig.status().every(({ waiting, error }) => waiting === 0 || error);
      await setImmediate();
      if (!isSettled()) await rig.until(() => assert.ok(isSettled()));
    },
    /** Waits for a condition, moving the clock on so that the pauses between messages and retries end. */
    until: (check) =>
      eventually(() => {
        try {
          return check();
        } catch (error) {
          rig.round(SECOND);
          throw error;
        }
      }),
    silence: (labels, durationMs) =>
      rig.silences.set({
        matchers: Object.entries(labels).map(([name, value]) => ({ name, value, isRegex: false, isEqual: true })),
        ...{ endsMs: clock.now() + durationMs, createdBy: "test", comment: "" },
      }),
  };
  await rig.start();
  defer(t, rig.stop);
  return rig;
}

/** Each webhook message as a text such as "+a +b -c", for the queues that fire and those that have ended. */
export function messagesOf({ taken }) {
  const word = ({ status, labels }) => `${status === "firing" ? "+" : "-"}${labels.queue ?? labels.alertname}`;
  return taken.map(({ alerts }) => alerts.map(word).join(" "));
}

export const actionsOf = ({ taken }) => taken.map(({ event_action }) => event_action);
