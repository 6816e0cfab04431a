import { finished, PassThrough, type Readable } from "node:stream";
import { GatewayError } from "../../model/errors.js";
import { formatDuration } from "../../model/format.js";

/**
 * Yields a request's body, and throws after `timeoutMs`. The socket stays open after an error, so that a reply can be
 * sent.
 */
export async function* bodyWithTimeout(
  request: Readable,
  timeoutMs: number,
  timeoutKey: string,
): AsyncGenerator<Uint8Array> {
  const relay = request.pipe(new PassThrough());
  const fail = (code: string, message: string, hint?: string): void =>
    void relay.destroy(new GatewayError(code, { message, hint }));
  const timer = setTimeout(() => {
    const message = `the push did not arrive whole within ${formatDuration(timeoutMs)}`;
    fail("TIMEOUT", message, `send it faster, or raise ${timeoutKey}`);
  }, timeoutMs);
  const stopWatching = finished(request, { writable: false }, (error) => {
    if (error) fail("BODY_CUT_OFF", "the connection closed before the push was complete");
  });
  try {
    yield* relay;
  } finally {
    clearTimeout(timer);
    stopWatching();
    request.unpipe(relay);
  }
}
