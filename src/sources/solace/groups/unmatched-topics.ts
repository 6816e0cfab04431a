import { solace } from "../../../catalog/solace.js";
import { quoted } from "../../../model/remote-text.js";
import type { UnmatchedTopic } from "../../source.js";
import type { Poll } from "../semp/poll.js";
import { requests } from "../semp/requests.js";
import { findAll, textOf } from "../xml/element.js";
import { TopItems } from "./top-items.js";

const MAX_LISTED = 50;
const MAX_FIELD_CHARS = 250;
/**
 * How long a topic keeps its series after its latest message. The broker's log has no time limit, so old entries must
 * be ignored.
 */
const RECENT_MS = 15 * 60_000;

interface Tally {
  readonly vhost: string;
  readonly topic: string;
  readonly lastMs: number;
  count: number;
}

/** Reports the topics that were published to without a matching subscription. */
export class UnmatchedTopics {
  /** The latest unmatched topics, newest first. A topic that one client publishes repeatedly is listed once. */
  latest: UnmatchedTopic[] = [];
  /**
   * The topics that have series now. They are preferred in the next collection, so that topics with an id in their name
   * do not create new series each time.
   */
  #exported = new Map<string, Tally>();

  readonly collect = async (poll: Poll): Promise<void> => {
    const entries = findAll(await poll.ask(requests.unmatchedTopics), "no-subscription-match/entry")
      .map((entry) => {
        const field = (name: string): string => textOf(entry, name) ?? "";
        const time = field("timestamp").slice(0, MAX_FIELD_CHARS);
        const [client, username, topic] = [field("client-name"), field("client-username"), field("topic")];
        return {
          time,
          timeMs: Date.parse(time),
          vhost: field("vpn-name").slice(0, MAX_FIELD_CHARS),
          client,
          username,
          topic,
        };
      })
      .filter(({ vhost }) => poll.wants(vhost))
      .reverse()
      .sort((a, b) => b.timeMs - a.timeMs || 0);

    const distinct = new Map<string, UnmatchedTopic>();
    for (const { time, vhost, client, username, topic } of entries) {
      const key = JSON.stringify([vhost, client, topic]);
      if (distinct.size === MAX_LISTED) break;
      if (distinct.has(key)) continue;
      distinct.set(key, {
        time: shown(time),
        vhost,
        client: shown(client),
        username: shown(username),
        topic: shown(topic),
      });
    }
    this.latest = structuredClone([...distinct.values()]);
    this.#export(poll, entries);
  };

  #export(
    { out, config, session }: Poll,
    newestFirst: readonly { vhost: string; topic: string; timeMs: number }[],
  ): void {
    const topics = new Map<string, Tally>();
    for (const { vhost, topic, timeMs } of newestFirst) {
      const key = JSON.stringify([vhost, topic]);
      if (!topics.has(key)) topics.set(key, { vhost, topic, count: 0, lastMs: timeMs });
      topics.get(key)!.count++;
    }
    for (const [key, before] of this.#exported) if (!topics.has(key)) topics.set(key, { ...before, count: 0 });

    const top = new TopItems<string>(config.max_unmatched_topics);
    for (const [key, { count, lastMs }] of topics) {
      // An exported topic is replaced only by one that has more than twice as many messages.
      const score = this.#exported.has(key) ? 2 * count + 2 : count;
      if (session.clock.now() - lastMs < RECENT_MS) top.offer(key, score);
    }
    this.#exported = structuredClone(new Map(top.best.map((key) => [key, topics.get(key)!])));
    for (const { vhost, topic, count } of this.#exported.values()) {
      out.sum(solace.unmatchedTopic, count, { vhost, solace_topic: shown(topic) });
    }
  }
}

const shown = (text: string): string => quoted(text, MAX_FIELD_CHARS);
