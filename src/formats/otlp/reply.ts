import { ProtobufReader } from "../../bytes/protobuf.js";
import { PARTIAL_SUCCESS, RESPONSE } from "./fields.js";

/** The content of a backend's reply. `text` comes from the backend, so pass it through `quoted` before logging it. */
export interface ReplyMessage {
  readonly rejected: number;
  readonly text: string;
}

/** Reads the partial success of a response, or with `success` false a google.rpc.Status. Throws if it is neither. */
export function messageFromJson(body: Buffer, success: boolean): ReplyMessage {
  const { partialSuccess, message } = JSON.parse(body.toString()) as {
    partialSuccess?: Record<string, unknown>;
    message?: unknown;
  };
  const text = success ? partialSuccess?.errorMessage : (message ?? body.toString());
  const rejected = Number(partialSuccess?.rejectedDataPoints ?? partialSuccess?.rejectedLogRecords);
  return { rejected: rejected > 0 ? rejected : 0, text: typeof text === "string" ? text : "" };
}

/**
 * Like `messageFromJson`. A partial success and a Status both have a number in field 1 and a text in field 2, so one
 * loop reads either.
 */
export function messageFromProtobuf(body: Buffer, success: boolean): ReplyMessage {
  const found = { rejected: 0, text: "" };
  let fields = new ProtobufReader(body);
  if (success && !(fields.next() && fields.field === RESPONSE.partialSuccess)) return found;
  if (success) fields = fields.message();
  while (fields.next()) {
    if (fields.field === PARTIAL_SUCCESS.rejected) found.rejected = fields.value;
    if (fields.field === PARTIAL_SUCCESS.errorMessage) found.text = fields.string();
  }
  return found;
}
