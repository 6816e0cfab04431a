/** Solace's own queues, as the checks on queues must treat them. */
import { internalQueues } from "../../catalog/solace.js";

const { replay, configSync, partitions, unread } = internalQueues;

/** Their messages are no backlog of their own. */
export const SOLACE_NO_QUEUES = [...replay, ...configSync, ...partitions];
/** Normal without a consumer. */
export const SOLACE_UNREAD = unread;
/** Normal while they are shut down. */
export const SOLACE_MAY_BE_DOWN = replay;
