import { remarkFromJson, remarkFromProtobuf, type Remark } from "../../formats/otlp/reply.js";
import { judgeFailure, type Answer, type Dialect } from "../http-transport.js";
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
  judge(answer) {
    const { rejected, words } = readBody(answer);
    if (answer.status >= 300) return judgeFailure(answer, words, FORMAT_HINT);
    return { kind: "accepted", rejected, remark: words && answer.quote(words) };
  },
};

/** A success may hold a partial success, and a failure a google.rpc.Status or any text. */
function readBody({ status, contentType, body }: Answer): Remark {
  const success = status < 300;
  try {
    if (body.length > 0 && contentType.includes("json")) return remarkFromJson(body, success);
    if (contentType.includes("protobuf") || (success && !contentType.startsWith("text/"))) {
      return remarkFromProtobuf(body, success);
    }
  } catch {
    // The body is not what its type says, so it is read as text.
  }
  return { rejected: 0, words: success ? "" : body.toString() };
}
