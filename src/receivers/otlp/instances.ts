import * as z from "zod";
import type { Problem } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import { quoted } from "../../model/remote-text.js";
import type { ReceiverContext } from "../receiver.js";
import { digest, LOOKBACK_MS, sortedLabels } from "./series-state.js";

export interface ResourceIdentity {
  /** The `job` label. */
  readonly service: string;
  /** The `service.instance.id`, which may be empty. */
  readonly instance: string;
  readonly rest: Labels;
}

/** The range of point times that one resource has sent under a `service.instance.id`. */
interface Activity {
  readonly fingerprint: string;
  readonly firstMs: number;
  lastMs: number;
}

const DOCUMENT = "shared-instances";
/** A `service.instance.id` stays marked as shared for this long after two resources last used it at the same time. */
const SHARED_MS = 3_600_000;
/**
 * If more resources than this use one `service.instance.id` within five minutes, they cannot be restarts of one
 * process, so the id counts as shared.
 */
const MAX_RESOURCES_AN_ID = 4;
const MAX_IDS = { tracked: 20_000, shared: 2000 };
/**
 * When the gateway derives an `instance` label, it starts the label with the first of these attributes that the
 * resource has.
 */
const READABLE_ATTRIBUTES = ["k8s.pod.name", "container.name", "host.name"];

/**
 * Gives each resource an `instance` of its own. Prometheus knows a resource only by `job` and `instance`, so two that
 * share both would be written into the same series. A resource whose `service.instance.id` is missing, or is in use
 * by another resource at the same time, gets an `instance` that includes a fingerprint of its other attributes.
 */
export class Instances {
  /** The resources that recently used each `service.instance.id`, by a hash of the job and the id. */
  readonly #activities = new Map<string, Activity[]>();
  /**
   * When each `service.instance.id` was last seen in use by several resources, by a hash of the job and the id. A time
   * is updated and saved at most every ten minutes.
   */
  readonly #shared: Map<string, number>;

  constructor(
    private readonly context: ReceiverContext,
    private readonly warn: (problem: Problem) => void,
  ) {
    this.#shared = new Map(context.state.load(DOCUMENT, z.array(z.tuple([z.string(), z.number()]))));
  }

  /**
   * Notes that a resource has a point at `timeMs`. Two resources count as sharing a `service.instance.id` if their
   * points overlap in time. A resource that merely follows another, as after a restart with a new `process.pid`,
   * continues the same series.
   */
  observe({ service, instance, rest }: ResourceIdentity, timeMs: number): void {
    if (instance === "") return;
    const [key, fingerprint] = [keyOf(service, instance), fingerprintOf(rest)];
    const activities = (this.#activities.get(key) ?? []).filter(({ lastMs }) => timeMs - lastMs < LOOKBACK_MS);
    let own = activities.find((activity) => activity.fingerprint === fingerprint);
    if (!own) activities.push((own = { fingerprint, firstMs: timeMs, lastMs: timeMs }));
    own.lastMs = Math.max(own.lastMs, timeMs);
    const overlaps = activities.some(
      (other) => other !== own && other.firstMs <= own.lastMs && own.firstMs <= other.lastMs,
    );
    if (overlaps || activities.length > MAX_RESOURCES_AN_ID) this.#markShared(key, service, instance);
    if (this.#activities.size >= MAX_IDS.tracked) this.#activities.clear();
    this.#activities.set(key, activities.slice(-MAX_RESOURCES_AN_ID));
  }

  instanceOf({ service, instance, rest }: ResourceIdentity): string {
    if (instance !== "") {
      const sharedMs = this.#shared.size > 0 ? this.#shared.get(keyOf(service, instance)) : undefined;
      if (sharedMs === undefined || this.context.clock.now() - sharedMs > SHARED_MS) return instance;
    }
    const fingerprint = fingerprintOf(rest);
    const name = instance || READABLE_ATTRIBUTES.map((key) => rest[key]).find(Boolean);
    return [name, fingerprint].filter(Boolean).join("/");
  }

  #markShared(key: string, service: string, instance: string): void {
    this.warn({
      code: "INSTANCE_SHARED",
      message: `several resources of ${quoted(service)} send under the service.instance.id ${quoted(instance)}, so remote write adds a fingerprint to their instance label`,
      hint: "give each sender its own service.instance.id",
    });
    const nowMs = this.context.clock.now();
    if (nowMs - (this.#shared.get(key) ?? -Infinity) < SHARED_MS / 6) return;
    for (const [other, sharedMs] of this.#shared) {
      if (nowMs - sharedMs > SHARED_MS || this.#shared.size >= MAX_IDS.shared) this.#shared.delete(other);
    }
    this.context.state.save(DOCUMENT, [...this.#shared.set(key, nowMs)]);
  }
}

/**
 * A short hash of a resource's attributes, or an empty string if it has none. The `telemetry.*` attributes are left
 * out, so that upgrading the SDK does not start new series.
 */
export function fingerprintOf(attributes: Labels): string {
  const telling = sortedLabels(attributes).filter(([key]) => !key.startsWith("telemetry."));
  return telling.length === 0 ? "" : Buffer.from(digest(JSON.stringify(telling)), "base64url").toString("hex", 0, 6);
}

function keyOf(service: string, instance: string): string {
  return digest(JSON.stringify([service, instance]));
}
