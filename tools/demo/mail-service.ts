/**
 * The demo's RabbitMQ traffic: a mail queue with named publishers and consumers, so that the status page can draw the
 * queue's complete flow diagram.
 */
import { Traffic, type Holder, type Publisher } from "../simulators/broker.js";

export const MAIL_QUEUE = "mail.outbound";
export const HANGING_MAILER = "mailer-7f9c4";

const MAILER_NAMES = [HANGING_MAILER, "mailer-b20e1", "mailer-c81d7", "mailer-d4a09", "mailer-e6f53"];
const MAILER_PER_SECOND = 30;
const PREFETCH = 200;
/** The number of unacknowledged messages that a healthy consumer of the mail queue holds. */
const IN_PROGRESS = 4;
const SENDERS = [
  { name: "shop-web-5d8b7", user: "shop", address: "10.0.2.11:40118", exchange: "mail", key: "order.*", perSecond: 30 },
  {
    name: "billing-9f21c",
    user: "billing",
    address: "10.0.3.8:51902",
    exchange: "mail",
    key: "invoice.*",
    perSecond: 10,
  },
  {
    name: "campaigns-1e77a",
    user: "marketing",
    address: "10.0.6.4:38770",
    exchange: "newsletter",
    key: "#",
    perSecond: 30,
  },
];

/**
 * Simulates the mail queue and its clients. The public fields may be set at any time, and take effect in the next call
 * of `advance`.
 */
export class MailService {
  /** If true, the exchange `newsletter` is bound to the mail queue, and a publisher sends to that exchange. */
  sendsNewsletter = false;
  /** If true, the consumer `HANGING_MAILER` takes messages up to its prefetch limit, and acknowledges none. */
  isHanging = false;
  mailerCount = 2;

  readonly traffic = new Traffic([
    {
      name: MAIL_QUEUE,
      policy: { name: "mail", definition: { "max-length": 20_000, "dead-letter-exchange": "mail.dlx" } },
    },
    { name: "mail.dead", bindings: [{ source: "mail.dlx", routingKey: "#" }] },
  ]);
  readonly #publishers = SENDERS.map((sender) => ({ ...sender, published: 0, rate: 0 }) satisfies Publisher);
  readonly #mailers = MAILER_NAMES.map((name, index) => {
    const connection = { name, user: "mailer", address: `10.0.4.${17 + index}:51234` };
    return { ...connection, prefetch: PREFETCH, unacked: 0, acknowledged: 0, rate: 0 } satisfies Holder;
  });

  /** @param load A factor for the rate at which messages arrive. */
  advance(seconds: number, load: number): void {
    const queue = this.traffic.queue(MAIL_QUEUE);
    const publishers = this.#publishers.filter(({ exchange }) => exchange !== "newsletter" || this.sendsNewsletter);
    const mailers = this.#mailers.slice(0, this.mailerCount);
    const working = mailers.filter(({ name }) => name !== HANGING_MAILER || !this.isHanging);
    for (const publisher of publishers) {
      publisher.rate = publisher.perSecond * load;
      publisher.published += publisher.rate * seconds;
    }
    const arrived = publishers.reduce((sum, { rate }) => sum + rate * seconds, 0);

    // The healthy consumers get their messages first. The hanging consumer keeps its unacknowledged messages, and fills
    // its prefetch from the messages that remain.
    const hanging = mailers.find((mailer) => !working.includes(mailer));
    for (const mailer of working) mailer.unacked = IN_PROGRESS;
    const held = (): number => mailers.reduce((sum, { unacked }) => sum + unacked, 0);
    const spare = Math.max(0, queue.ready + queue.unacked + arrived - held());
    const consumed = Math.min(spare, working.length * MAILER_PER_SECOND * seconds);
    const taken = hanging ? Math.floor(Math.min(spare - consumed, PREFETCH - hanging.unacked)) : 0;
    if (hanging) hanging.unacked += taken;
    // `traffic.flow` is called only to update the message counters. The queue's final depth is assigned below.
    queue.ready = spare;
    this.traffic.flow(MAIL_QUEUE, arrived, consumed);
    for (const mailer of mailers) {
      mailer.rate = working.includes(mailer) ? consumed / working.length / seconds : 0;
      mailer.acknowledged += mailer.rate * seconds;
    }
    Object.assign(queue, {
      ready: spare - consumed - taken,
      unacked: held(),
      consumers: mailers.length,
      holders: mailers,
      publishers,
      bindings: publishers.map(({ exchange, key }) => ({ source: exchange, routingKey: key })),
    });
  }
}
