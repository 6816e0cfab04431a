import { messageFromJson, messageFromProtobuf, type ReplyMessage } from "../../formats/otlp/reply.js";
import { outcomeOfFailure, type BackendReply, type Dialect } from "../http-transport.js";
import { packingOf } from "./format.js";

const FORMAT_HINT = "set the exporter's protocol to http/protobuf and its compression to gzip";

export const otlpOverHttp: Dialect = {
  headers({ format }) {
    const { protocol, compression } = packingOf(format)!;
    return {
      "content-type": protocol === "http/json" ? "application/json" : "application/x-protobuf",
      ...(compression !== "none" && { "content-encoding": compression }),
    };
  },
  outcomeOf(answer) {
    const { rejected, text } = readBody(answer);
    if (answer.status >= 300) return outcomeOfFailure(answer, text, FORMAT_HINT);
    return { kind: "accepted", rejected, warning: text && answer.quote(text) };
  },
};

/**
 * The body of a 2xx may hold a partial success. The body of any other status may hold a google.rpc.Status or plain
 * text.
 */
function readBody({ status, contentType, body }: BackendReply): ReplyMessage {
  const success = status < 300;
  try {
    if (body.length > 0 && contentType.includes("json")) return messageFromJson(body, success);
    if (contentType.includes("protobuf") || (success && !contentType.startsWith("text/"))) {
      return messageFromProtobuf(body, success);
    }
  } catch {
    // The body is not what its type says, so it is read as text.
  }
  return { rejected: 0, text: success ? "" : body.toString() };
}
