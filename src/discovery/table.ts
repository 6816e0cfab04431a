import { dnsKind } from "./dns.js";
import { fileKind } from "./file.js";
import { httpKind } from "./http.js";
import type { DiscoveryKind } from "./kind.js";
import { kubernetesKind } from "./kubernetes.js";
import { staticKind } from "./static.js";

export const discoveryKinds: readonly DiscoveryKind[] = [fileKind, httpKind, dnsKind, kubernetesKind, staticKind];
