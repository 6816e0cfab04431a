import type { Signal } from "../payload.js";
import { REQUESTS } from "./json-schema.js";
import { fromJson as read } from "./read/json.js";

export const fromJson = (json: Buffer, signal: Signal): Buffer => read(json, REQUESTS[signal]);
