import type { AddressInfo, Socket } from "node:net";
import Fastify, { type FastifyError, type FastifyInstance, type FastifyServerOptions } from "fastify";
import { toProblem, type Problem } from "../model/errors.js";
import { refusalOf } from "../runtime/listener/access.js";
import { followRotation } from "../runtime/listener/certificate.js";
import { linger, LINGER_MS, listenFailed } from "../runtime/listener/listen.js";
import type { Logger } from "../runtime/log.js";
import { readKeyPair } from "../schema/key-pair.js";
import { serverUrl, type ServerConfig } from "../config/server.js";
import type { Gateway } from "../gateway/gateway.js";
import { PAGE_WRITABLE_ROUTES, registerAlertmanagerApi } from "./alertmanager-api.js";
import { registerAudit } from "./audit.js";
import { registerChanges } from "./changes.js";
import { registerIncidents } from "./incidents.js";
import { registerIngest } from "./ingest.js";
import { registerMetrics } from "./metrics.js";
import { registerPage } from "./page.js";
import { registerQueue } from "./queue.js";
import { registerQueueClients } from "./queue-clients.js";
import { refuse } from "./refusals.js";
import { registerStatus } from "./status.js";

export interface Server {
  readonly url: string;
  close(): Promise<void>;
}

/** These routes need no token: health probes send no credentials, and the replies reveal nothing about a broker. */
const OPEN_ROUTES = new Set(["/healthz", "/readyz"]);

export async function startServer(gateway: Gateway, config: ServerConfig, log: Logger): Promise<Server> {
  const app = createApp(config, log);
  app.addHook("onRequest", (request, reply, done) => {
    reply.header("cache-control", "no-store").header("x-content-type-options", "nosniff");
    const route = request.routeOptions.url ?? "";
    done(OPEN_ROUTES.has(route) ? undefined : refusalOf(request, config, PAGE_WRITABLE_ROUTES.has(route)));
  });
  app.addHook("onResponse", ({ raw }, _reply, done) => {
    if (!raw.complete) linger(raw);
    done();
  });
  app.setErrorHandler((error: FastifyError, _request, reply) => refuse(reply, problemOf(error)));
  app.setNotFoundHandler((_request, reply) =>
    refuse(reply, {
      code: "NO_SUCH_PATH",
      message: "nothing is served at this path with this method",
      hint: "GET /, /metrics, /healthz, /readyz, /api/status, /api/incidents, /api/changes, /api/audit, /api/v2/silences or /api/queue, or POST /ingest/NAME",
    }),
  );

  app.get("/healthz", (_, reply) => reply.send("ok\n"));
  app.get("/readyz", (_, reply) =>
    gateway.ready ? reply.send("ready\n") : reply.code(503).send("the first collection is not done\n"),
  );
  registerStatus(app, gateway);
  registerIncidents(app, gateway);
  registerChanges(app, gateway);
  registerAudit(app, gateway);
  registerAlertmanagerApi(app, gateway);
  registerQueue(app, gateway);
  registerQueueClients(app, gateway);
  registerMetrics(app, gateway, config.timeout, log);
  registerIngest(app, gateway);
  registerPage(app, gateway);

  // fastify does not track connections that are still in their TLS handshake, and they would delay a shutdown.
  const sockets = new Set<Socket>();
  app.server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  const url = await listen(app, config);
  log.info({ url }, `serving ${url}/metrics, and the status page at ${url}/`);
  return {
    url,
    close() {
      for (const socket of sockets) socket.destroy();
      return app.close();
    },
  };
}

function createApp({ tls, timeout }: ServerConfig, log: Logger): FastifyInstance {
  // No route has a schema. Without this stub, fastify would still load its validator and serializer compilers.
  const noCompiler = (): never => {
    throw new Error("routes take no schema");
  };
  const options = {
    forceCloseConnections: true,
    requestTimeout: timeout,
    // `connectionTimeout` closes the socket without a reply, so it must be longer than the timeouts that send an HTTP
    // error.
    connectionTimeout: timeout + LINGER_MS,
    routerOptions: { maxParamLength: 2000 },
    schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
  } satisfies FastifyServerOptions;
  const http = {
    requestTimeout: timeout,
    headersTimeout: timeout,
    connectionsCheckingInterval: Math.ceil(timeout / 2),
  };
  if (!tls) return Fastify({ ...options, http });

  const pair = readKeyPair(tls);
  const app = Fastify({ ...options, https: { ...http, ...pair, handshakeTimeout: timeout } });
  followRotation(app.server, tls, pair, log);
  return app;
}

async function listen(app: FastifyInstance, config: ServerConfig): Promise<string> {
  const { host, port } = config.listen;
  try {
    // Given `localhost`, fastify would open a second server for IPv6, and that server would not get renewed TLS
    // certificates.
    await app.listen({ host: host.toLowerCase() === "localhost" ? "127.0.0.1" : host, port });
  } catch (error) {
    await app.close();
    throw listenFailed(error, config.listen, "server.listen");
  }
  return serverUrl(config, (app.server.address() as AddressInfo).port);
}

function problemOf(error: FastifyError): Problem {
  return (error.statusCode ?? 500) < 500 ? { code: "BAD_REQUEST", message: error.message } : toProblem(error);
}
