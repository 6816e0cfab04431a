/**
 * A simulated LavinMQ 2.9 that moves individual messages, for testing what the gateway concludes about queues. Clients
 * publish, consume, acknowledge and reject, and the counters move as the real broker's do: `publish` leaves out refused
 * messages and includes dead-lettered ones, `deliver` leaves out redeliveries, `get` counts requests that find nothing,
 * and a closing channel rejects its unacknowledged messages.
 */

/** Counters by name, each with its rate over the last `tick`. */
export class Counters {
  readonly #counts = new Map<string, { value: number; before: number; rate: number }>();

  constructor(names: readonly string[]) {
    for (const name of names) this.#counts.set(name, { value: 0, before: 0, rate: 0 });
  }

  get(name: string): number {
    return this.#counts.get(name)!.value;
  }

  add(name: string, increase = 1): void {
    this.#counts.get(name)!.value += increase;
  }

  updateRates(seconds: number): void {
    for (const count of this.#counts.values()) {
      count.rate = (count.value - count.before) / seconds;
      count.before = count.value;
    }
  }

  /** The counters and their rates in the format of the management API's `message_stats`. */
  toJSON(): Record<string, unknown> {
    const fields: Record<string, unknown> = {};
    for (const [name, { value, rate }] of this.#counts)
      Object.assign(fields, { [name]: value, [`${name}_details`]: { rate } });
    return fields;
  }
}

const MESSAGE_COUNTERS = "ack deliver deliver_no_ack deliver_get get get_no_ack publish redeliver reject".split(" ");

interface Message {
  readonly routingKey: string;
  readonly bytes: number;
  readonly expiresAtMs: number;
  deliveries: number;
}

export interface QueueArguments {
  "x-max-length"?: number;
  "x-max-length-bytes"?: number;
  "x-overflow"?: string;
  "x-message-ttl"?: number;
  "x-delivery-limit"?: number;
  "x-dead-letter-exchange"?: string;
  "x-dead-letter-routing-key"?: string;
  "x-queue-type"?: string;
}

export interface ModelQueue {
  readonly name: string;
  readonly arguments: QueueArguments;
  readonly isTemporary: boolean;
  readonly stats: Counters;
  readonly consumers: ModelConsumer[];
  ready: Message[];
  readyBytes: number;
  unacked: number;
}

export interface ModelConsumer {
  readonly client: ModelClient;
  readonly queue: ModelQueue;
  readonly prefetch: number;
  readonly noAck: boolean;
}

export interface ModelExchange {
  readonly name: string;
  readonly type: "direct" | "fanout";
  readonly stats: Counters;
  bindings: { queue: string; routingKey: string }[];
}

/** A connection that does its work on one channel. */
export class ModelClient {
  readonly stats = new Counters([...MESSAGE_COUNTERS, "recv_oct"]);
  /** The client's unacknowledged messages, the oldest first. */
  readonly held: { queue: ModelQueue; message: Message }[] = [];
  /** Raise this to open further channels, which stay idle. */
  channels = 1;
  readonly connectedMs: number;

  constructor(
    private readonly broker: LavinmqModel,
    readonly name: string,
    readonly port: number,
  ) {
    this.connectedMs = broker.now();
  }

  get address(): string {
    return `10.0.0.7:${this.port}`;
  }

  publish(exchange: string, routingKey: string, count = 1, bytes = 100): void {
    for (let sent = 0; sent < count; sent++) this.broker.route(exchange, routingKey, bytes, true);
    for (const stats of [this.stats, this.broker.stats]) stats.add("publish", count);
    this.stats.add("recv_oct", count * bytes);
  }

  consume(name: string, prefetch: number, noAck = false): this {
    const queue = this.broker.queues.get(name)!;
    queue.consumers.push({ client: this, queue, prefetch, noAck });
    this.broker.dispatch(queue);
    return this;
  }

  /** Performs a `basic.get`, and returns whether the queue had a message. */
  get(name: string, noAck = false): boolean {
    const queue = this.broker.queues.get(name)!;
    this.count(queue, noAck ? "get_no_ack" : "get");
    this.count(queue, "deliver_get");
    const message = this.broker.shift(queue);
    if (message && !noAck) this.hold(queue, message);
    return message !== undefined;
  }

  /** Acknowledges up to `count` messages, including those that are delivered meanwhile. */
  ack(count = Infinity): void {
    for (let done = 0; done < count && this.held.length > 0; done++) this.broker.dispatch(this.#settle("ack").queue);
  }

  reject(count: number, requeue: boolean): void {
    for (let done = 0; done < count && this.held.length > 0; done++) {
      const { queue, message } = this.#settle("reject");
      if (requeue) this.broker.requeue(queue, message);
      else this.broker.deadLetter(queue, message);
      this.broker.dispatch(queue);
    }
  }

  close(): void {
    for (const { consumers } of this.broker.queues.values()) {
      consumers.splice(0, Infinity, ...consumers.filter(({ client }) => client !== this));
    }
    this.reject(this.held.length, true);
    this.broker.clients.delete(this);
    this.broker.closedConnections++;
  }

  hold(queue: ModelQueue, message: Message): void {
    message.deliveries++;
    queue.unacked++;
    this.held.push({ queue, message });
  }

  count(queue: ModelQueue, counter: string): void {
    for (const stats of [queue.stats, this.stats, this.broker.stats]) stats.add(counter);
  }

  #settle(counter: "ack" | "reject"): { queue: ModelQueue; message: Message } {
    const held = this.held.shift()!;
    held.queue.unacked--;
    this.count(held.queue, counter);
    return held;
  }
}

/** A simulated LavinMQ broker with the single vhost `/`. */
export class LavinmqModel {
  readonly queues = new Map<string, ModelQueue>();
  readonly exchanges = new Map<string, ModelExchange>();
  readonly clients = new Set<ModelClient>();
  readonly stats = new Counters(MESSAGE_COUNTERS);
  readonly startedMs: number;
  closedConnections = 0;
  declaredQueues = 0;
  #nextPort = 40_000;
  #tickedMs: number;

  constructor(readonly now: () => number) {
    this.#tickedMs = now();
    this.startedMs = now() - 3_600_000;
    this.declareExchange("", "direct");
  }

  declareQueue(name: string, args: QueueArguments = {}, isTemporary = false): ModelQueue {
    const stats = new Counters(MESSAGE_COUNTERS);
    const queue = { name, arguments: args, isTemporary, stats, consumers: [], ready: [], readyBytes: 0, unacked: 0 };
    this.queues.set(name, queue);
    this.declaredQueues++;
    return queue;
  }

  declareExchange(name: string, type: ModelExchange["type"], bindings: ModelExchange["bindings"] = []): ModelExchange {
    const exchange = { name, type, bindings, stats: new Counters(["publish_in", "publish_out", "unroutable"]) };
    this.exchanges.set(name, exchange);
    return exchange;
  }

  connect(name: string): ModelClient {
    const client = new ModelClient(this, name, this.#nextPort++);
    this.clients.add(client);
    return client;
  }

  purge(name: string): void {
    Object.assign(this.queues.get(name)!, { ready: [], readyBytes: 0 });
  }

  /** Expires messages and updates the rates. Call it whenever the clock has advanced. */
  tick(): void {
    const seconds = (this.now() - this.#tickedMs) / 1000;
    this.#tickedMs = this.now();
    for (const queue of this.queues.values()) this.#expire(queue);
    for (const { stats } of [...this.queues.values(), ...this.clients, ...this.exchanges.values()])
      stats.updateRates(seconds);
  }

  /** @param isFromClient False for a dead-lettered message, which changes none of the exchange's counters. */
  route(name: string, routingKey: string, bytes: number, isFromClient: boolean): void {
    const exchange = this.exchanges.get(name);
    if (!exchange) return;
    const bound = exchange.bindings.filter(
      (binding) => exchange.type === "fanout" || binding.routingKey === routingKey,
    );
    const queues = (name === "" ? [routingKey] : bound.map(({ queue }) => queue)).flatMap(
      (one) => this.queues.get(one) ?? [],
    );
    const accepted = queues.filter((queue) => this.#enqueue(queue, routingKey, bytes));
    if (!isFromClient) return;
    exchange.stats.add("publish_in");
    exchange.stats.add("publish_out", accepted.length);
    if (queues.length === 0) exchange.stats.add("unroutable");
  }

  shift(queue: ModelQueue): Message | undefined {
    this.#expire(queue);
    return this.#removeHead(queue);
  }

  requeue(queue: ModelQueue, message: Message): void {
    if (message.deliveries > (queue.arguments["x-delivery-limit"] ?? Infinity)) return this.deadLetter(queue, message);
    queue.ready.unshift(message);
    queue.readyBytes += message.bytes;
  }

  deadLetter({ arguments: args }: ModelQueue, { routingKey, bytes }: Message): void {
    const exchange = args["x-dead-letter-exchange"];
    if (exchange !== undefined) this.route(exchange, args["x-dead-letter-routing-key"] ?? routingKey, bytes, false);
  }

  /** Delivers ready messages in turn to the consumers that are below their prefetch limit. */
  dispatch(queue: ModelQueue): void {
    const hasRoom = ({ client, prefetch, noAck }: ModelConsumer): boolean => noAck || client.held.length < prefetch;
    for (let at; (at = queue.consumers.findIndex(hasRoom)) >= 0;) {
      const message = this.shift(queue);
      if (!message) return;
      queue.consumers.push(...queue.consumers.splice(at, 1));
      const { client, noAck } = queue.consumers.at(-1)!;
      const counters = message.deliveries > 0 ? ["redeliver"] : [noAck ? "deliver_no_ack" : "deliver", "deliver_get"];
      for (const counter of counters) client.count(queue, counter);
      if (!noAck) client.hold(queue, message);
    }
  }

  /** Returns false if the queue refuses the message. */
  #enqueue(queue: ModelQueue, routingKey: string, bytes: number): boolean {
    const { "x-max-length": maxLength = Infinity, "x-max-length-bytes": maxBytes = Infinity } = queue.arguments;
    const isFull = queue.ready.length >= maxLength || queue.readyBytes + bytes >= maxBytes;
    if (isFull && queue.arguments["x-overflow"] === "reject-publish") return false;
    const expiresAtMs = this.now() + (queue.arguments["x-message-ttl"] ?? Infinity);
    queue.ready.push({ routingKey, bytes, expiresAtMs, deliveries: 0 });
    queue.readyBytes += bytes;
    queue.stats.add("publish");
    while (queue.ready.length > maxLength || queue.readyBytes > maxBytes)
      this.deadLetter(queue, this.#removeHead(queue)!);
    this.dispatch(queue);
    return true;
  }

  #expire(queue: ModelQueue): void {
    while ((queue.ready[0]?.expiresAtMs ?? Infinity) <= this.now()) this.deadLetter(queue, this.#removeHead(queue)!);
  }

  #removeHead(queue: ModelQueue): Message | undefined {
    const message = queue.ready.shift();
    queue.readyBytes -= message?.bytes ?? 0;
    return message;
  }
}
