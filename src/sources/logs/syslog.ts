import { createSocket, type Socket as UdpSocket } from "node:dgram";
import { once } from "node:events";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { errorCode, GatewayError, type Problem } from "../../model/errors.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import type { Logger } from "../../runtime/log.js";
import { readOptionalKernelFile } from "../host/kernel-files.js";
import type { Input, Sink } from "./input.js";
import { Pieces } from "./lines.js";
import { parseSyslog, SyslogFrames } from "./syslog-format.js";

/** The most TCP connections. A broker needs only one, and each may hold an unfinished message in memory. */
const MAX_CONNECTIONS = 64;
/**
 * The UDP socket's buffer, which holds a burst while the event loop is busy. The kernel caps it at net.core.rmem_max.
 */
const RECEIVE_BUFFER_BYTES = 4 << 20;
const KEEP_ALIVE_MS = 60_000;

/** Receives syslog over UDP and TCP, on one port. */
export class SyslogInput implements Input {
  #tcp: Server | undefined;
  #udp: UdpSocket | undefined;
  #fault: GatewayError | undefined;
  readonly #connections = new Set<Socket>();
  #hadDatagrams = false;
  #dropped = 0;

  constructor(
    private readonly address: { host: string; port: number },
    private readonly sink: Sink,
    private readonly log: Logger,
  ) {}

  async open(): Promise<void> {
    const { host, port } = this.address;
    try {
      const options = { keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
      const tcp = (this.#tcp = createServer(options, (socket) => void this.#serve(socket)));
      tcp.maxConnections = MAX_CONNECTIONS;
      tcp.on("drop", () => this.sink.overflow("connections"));
      await once(tcp.listen(port, host), "listening");
      const bound = tcp.address() as AddressInfo;

      const datagrams = new Pieces(this.sink.maxLineBytes, this.#take);
      const type = bound.family === "IPv6" ? "udp6" : "udp4";
      const udp = (this.#udp = createSocket({ type, recvBufferSize: RECEIVE_BUFFER_BYTES }, (datagram) => {
        this.#hadDatagrams = true;
        datagrams.finish(datagram);
      }));
      await once(udp.bind(bound.port, bound.address), "listening");
      // Both sockets keep listening after a failed accept or receive, so the error is only counted.
      tcp.on("error", () => this.sink.overflow("connections"));
      udp.on("error", () => this.sink.overflow("unreadable"));
      this.#fault = undefined;
      this.log.info({ host, port: bound.port }, "listening for syslog over UDP and TCP");
    } catch (cause) {
      await this.close();
      this.#fault = new GatewayError("SYSLOG_LISTEN_FAILED", {
        message: `cannot listen for syslog on ${host}:${port} (${errorCode(cause)})`,
        hint: "give each broker a free port of its own in logs.syslog; a port below 1024 needs CAP_NET_BIND_SERVICE",
        cause,
      });
    }
  }

  async check(): Promise<Problem[]> {
    if (this.#fault) await this.open();
    if (this.#fault) throw this.#fault;
    if (this.#hadDatagrams) {
      this.#hadDatagrams = false;
      const dropped = droppedByKernel(this.#udp!.address()) ?? this.#dropped;
      if (dropped > this.#dropped) this.sink.overflow("receive_buffer", dropped - this.#dropped);
      this.#dropped = dropped;
    }
    return [];
  }

  async close(): Promise<void> {
    const listeners = [this.#tcp, this.#udp];
    this.#tcp = this.#udp = undefined;
    for (const socket of this.#connections) socket.destroy();
    await Promise.all(
      listeners.map((listener) => new Promise<unknown>((resolve) => listener?.close(() => resolve(0)) ?? resolve(0))),
    );
  }

  readonly #take = (text: string, wasCut: boolean): void => {
    if (wasCut) this.sink.overflow("line_size");
    const parsed = parseSyslog(text);
    this.sink.take(parsed.message, parsed);
  };

  async #serve(socket: Socket): Promise<void> {
    const frames = new SyslogFrames(this.sink.maxLineBytes, this.#take);
    this.#connections.add(socket);
    try {
      for await (const chunk of socket) {
        frames.push(chunk as Buffer);
        buffersDropped((chunk as Buffer).length);
        await this.sink.drained();
      }
      frames.finish();
    } catch {
      if (frames.rest.length > 0) this.sink.overflow("unreadable");
    } finally {
      this.#connections.delete(socket);
    }
  }
}

/**
 * The number of datagrams that the kernel dropped because the socket's buffer was full. Only Linux reports it, in the
 * last column of /proc/net/udp.
 */
function droppedByKernel({ address, family, port }: AddressInfo): number | undefined {
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");
  const ipv4 = family === "IPv4";
  const local = ipv4 ? hex(Buffer.from(address.split(".").map(Number)).readUInt32LE(), 8) : "\\w+";
  const row = new RegExp(`^ *\\d+: ${local}:${hex(port, 4)} .* (\\d+) *$`, "im");
  const drops = row.exec(readOptionalKernelFile("/", `proc/self/net/${ipv4 ? "udp" : "udp6"}`) ?? "")?.[1];
  return drops === undefined ? undefined : Number(drops);
}
