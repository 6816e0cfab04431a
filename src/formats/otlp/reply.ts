import { ProtobufReader } from "../../bytes/protobuf.js";

/** What a backend says of a request. `words` is its own text, not yet fit for a log. */
export interface Remark {
  readonly rejected: number;
  readonly words: string;
}

/** Reads the partial success of a response, or with `success` false a google.rpc.Status. Throws if it is neither. */
export function remarkFromJson(body: Buffer, success: boolean): Remark {
  const { partialSuccess, message } = JSON.parse(body.toString()) as {
    partialSuccess?: Record<string, unknown>;
    message?: unknown;
  };
  const words = success ? partialSuccess?.errorMessage : (message ?? body.toString());
  const rejected = Number(partialSuccess?.rejectedDataPoints ?? partialSuccess?.rejectedLogRecords);
  return { rejected: rejected > 0 ? rejected : 0, words: typeof words === "string" ? words : "" };
}

/** A partial success is field 1 of the response. It and a Status both have a number in field 1 and words in field 2. */
export function remarkFromProtobuf(body: Buffer, success: boolean): Remark {
  const found = { rejected: 0, words: "" };
  let fields = new ProtobufReader(body);
  if (success && !(fields.next() && fields.field === 1)) return found;
  if (success) fields = fields.message();
  while (fields.next()) {
    if (fields.field === 1) found.rejected = fields.value;
    if (fields.field === 2) found.words = fields.string();
  }
  return found;
}
