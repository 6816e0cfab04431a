/** Turns socket errors, TLS errors and HTTP statuses into errors that tell the operator what to do. */
import { STATUS_CODES } from "node:http";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import { formatDuration } from "../../model/format.js";

const CLIENT_CERTIFICATE =
  "check that tls.cert_file and tls.key_file hold a client certificate that the server accepts";

/** Maps an error code of Node.js or undici to the gateway's code and hint. The first match wins. */
const CAUSES: [pattern: RegExp, code: string, hint: string][] = [
  [/^ECONNREFUSED$/, "CONNECTION_REFUSED", "check that it is running, and the url's host and port"],
  [/^ENOTFOUND$|^EAI_/, "CONNECTION_FAILED", "check the url's host name, and DNS"],
  [/TIMEOUT$|^ETIMEDOUT$/, "TIMEOUT", "check the url's host, and any firewall on the way"],
  [/ALTNAME|PRX_TLS/, "TLS_FAILED", "use a name from the certificate in the url, or set tls.server_name to one"],
  [/^CERT_(HAS_EXPIRED|NOT_YET)/, "TLS_FAILED", "renew the server's certificate, or correct this host's clock"],
  [/WRONG_VERSION|PACKET_LENGTH/, "TLS_FAILED", "this port does not speak TLS: use http:// or the TLS port"],
  [/^ERR_SSL_.*ALERT/, "TLS_FAILED", CLIENT_CERTIFICATE],
  [/CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)/, "TLS_FAILED", "set tls.ca_file to the authority behind its certificate"],
  [/^ERR_(SSL|TLS)_|^EPROTO$/, "TLS_FAILED", "check the tls settings, and that the server offers TLS 1.2 or later"],
  [/^UND_ERR_INVALID_ARG$/, "CONNECTION_FAILED", "check headers and bearer_token for line breaks and non-ASCII text"],
  [/^HPE_/, "CONNECTION_FAILED", "this port does not speak HTTP/1.1: check the url's scheme and port"],
];

/** Whether the server closed or reset the connection. */
export function isHangUp(error: unknown): boolean {
  return /^(UND_ERR_SOCKET|ECONNRESET|EPIPE)$/.test(errorCode(error) ?? "");
}

/**
 * The error for a failure before the reply began. `hasAnswered` says that the server has answered earlier requests,
 * which rules out a wrong url or certificate.
 */
export function connectionError(
  where: string,
  cause: unknown,
  proxy: URL | undefined,
  hasAnswered = false,
): GatewayError {
  if (cause instanceof GatewayError) return cause;
  // A host with several addresses fails with one error for each.
  const first: unknown = cause instanceof AggregateError ? cause.errors[0] : cause;
  const systemCode = first instanceof Error && first.name === "HTTPParserError" ? "HPE_" : (errorCode(first) ?? "");
  const fallback = hasAnswered
    ? "it answered before, so it may have crashed or be restarting: see its log"
    : where.startsWith("https:")
      ? `see the server's log; if it asks for one, ${CLIENT_CERTIFICATE}`
      : "see the server's log, and check whether this port needs https://";
  const [, code = "CONNECTION_FAILED", hint = fallback] = CAUSES.find(([pattern]) => pattern.test(systemCode)) ?? [];
  const { reason = toProblem(first).message } = first as { reason?: string };
  return new GatewayError(code, {
    message: `${where}${proxy ? ` through the proxy ${proxy.origin}` : ""}: ${reason}`,
    hint: proxy && code !== "TLS_FAILED" ? "check the proxy and its credentials, or list this host in NO_PROXY" : hint,
    cause,
  });
}

/** The error for a failure while the body was being read. */
export function bodyError(where: string, cause: unknown): GatewayError {
  if (cause instanceof GatewayError) {
    const { code, message, hint } = cause;
    return code.startsWith("BODY_") || code === "UNSUPPORTED_ENCODING"
      ? new GatewayError(code, { message: `${where}: ${message}`, hint, cause })
      : cause;
  }
  return new GatewayError("BODY_CUT_OFF", {
    message: `${where}: the reply ended before it was complete (${toProblem(cause).message})`,
    hint: "see the log of the server, and of any proxy in between",
    cause,
  });
}

export function statusError(where: string, status: number): GatewayError {
  const message = `${where} answered ${status} ${STATUS_CODES[status] ?? ""}`.trimEnd();
  if (status === 401 || status === 403) {
    const hint =
      "check the login (username and password, bearer_token, oauth2, sigv4 or headers), and that account's permissions";
    return new GatewayError("LOGIN_REFUSED", { message, hint });
  }
  if (status === 404) return new GatewayError("NOT_FOUND", { message, hint: "check the url's port and path" });
  const hint = status === 407 ? "put the proxy's credentials in HTTP_PROXY" : "see the server's log for the reason";
  return new GatewayError("HTTP_STATUS", { message, hint });
}

export function timedOut(where: string, timeoutMs: number, replying: boolean): GatewayError {
  return new GatewayError("TIMEOUT", {
    message: `${where} did not ${replying ? "finish its reply" : "answer"} within ${formatDuration(timeoutMs)}`,
    hint: "check the server's load and the network, or raise its timeout",
  });
}

export function cancelled(where: string, signal?: AbortSignal): GatewayError {
  const reason: unknown = signal?.reason;
  if (reason instanceof GatewayError) return reason;
  return reason instanceof Error && reason.name === "TimeoutError"
    ? new GatewayError("TIMEOUT", { message: `${where} did not answer in time` })
    : new GatewayError("CONNECTION_FAILED", { message: `the request to ${where} was cancelled` });
}
