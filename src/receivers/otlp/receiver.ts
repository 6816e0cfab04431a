import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import type { Server as TlsServer } from "node:tls";
import { toProblem } from "../../model/errors.js";
import { followRotation } from "../../runtime/listener/certificate.js";
import { listenFailed, shownAddress, type Address } from "../../runtime/listener/listen.js";
import { waitAtMost } from "../../runtime/waiting.js";
import { readKeyPair, type KeyPairFiles } from "../../schema/key-pair.js";
import type { Receiver, ReceiverContext, ReceiverReport, GatewaySettings } from "../receiver.js";
import { addressesOf, type OtlpReceiverConfig } from "./config.js";
import { grpcServer } from "./grpc.js";
import { httpServer } from "./http.js";
import { Intake } from "./intake.js";

/** How long a closing listener waits for its open requests to be answered. */
const FINISHING_MS = 1000;

export class OtlpReceiver implements Receiver<OtlpReceiverConfig> {
  readonly #intake: Intake;
  /** A function that closes each listener, by the listener's protocol, address and TLS files. */
  readonly #listeners = new Map<string, () => Promise<void>>();

  constructor(private readonly context: ReceiverContext) {
    this.#intake = new Intake(context);
  }

  async configure(config: OtlpReceiverConfig, surroundings: GatewaySettings): Promise<void> {
    const tls = config.tls ?? (config.token ? undefined : surroundings.server.tls);
    const wanted = new Map(Object.entries(addressesOf(config)).map((entry) => [JSON.stringify([entry, tls]), entry]));
    await this.#closeAllBut(wanted);
    await this.#intake.configure(config, surroundings);
    for (const [key, [protocol, address]] of wanted) {
      if (!this.#listeners.has(key)) this.#listeners.set(key, await this.#listen(protocol, address, tls));
    }
  }

  report(): ReceiverReport {
    return this.#intake.stats.report();
  }

  async close(): Promise<void> {
    await this.#closeAllBut(new Map());
    await this.#intake.close();
  }

  async #closeAllBut(kept: ReadonlyMap<string, unknown>): Promise<void> {
    const leaving = [...this.#listeners].filter(([key]) => !kept.has(key));
    await Promise.all(leaving.map(([key, close]) => (this.#listeners.delete(key), close())));
  }

  async #listen(protocol: string, address: Address, tls: KeyPairFiles | undefined): Promise<() => Promise<void>> {
    const { log } = this.context;
    const pair = tls && readKeyPair(tls);
    const server: Server = (protocol === "grpc" ? grpcServer : httpServer)(this.#intake, address, pair);
    if (pair) followRotation(server as TlsServer, tls, pair, log);
    const sockets = new Set<Socket>();
    server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
    try {
      await once(server.listen(address.port, address.host), "listening");
    } catch (error) {
      throw listenFailed(error, address, `the receiver's ${protocol}`);
    }
    // For example, a connection cannot be accepted because the process is out of file descriptors.
    server.on("error", (error) => this.#intake.stats.warn({ ...toProblem(error), code: "LISTEN_FAILED" }));
    const { port } = server.address() as AddressInfo;
    const url = `${tls ? "https" : "http"}://${shownAddress({ ...address, port })}`;
    log.info({ url, protocol }, `receiving OTLP over ${protocol === "grpc" ? "gRPC" : "HTTP"} at ${url}`);
    return async () => {
      server.close();
      await waitAtMost(FINISHING_MS, this.#intake.answered());
      for (const socket of sockets) socket.destroy();
    };
  }
}
