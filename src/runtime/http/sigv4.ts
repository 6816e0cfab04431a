/** Signs requests with AWS Signature Version 4, as Amazon Managed Service for Prometheus requires. */
import { parse as parseQuery } from "node:querystring";
import { Sha256 } from "@smithy/core/checksum";
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from "@smithy/core/config";
import { SignatureV4 } from "@smithy/signature-v4";
import { GatewayError, toProblem } from "../../model/errors.js";
import { noteSecret, quoted } from "../../model/remote-text.js";
import type { Sigv4Config } from "../../schema/login.js";
import type { Login } from "./credentials.js";

type CredentialProvider = () => Promise<{ accessKeyId: string; secretAccessKey: string; sessionToken?: string }>;

const STS_TIMEOUTS = { connectionTimeout: 10_000, requestTimeout: 10_000, throwOnRequestTimeout: true };

/**
 * All targets found by one discovery entry have the same `sigv4` configuration object, and so share one set of AWS
 * credentials.
 */
const signers = new WeakMap<Sigv4Config, SignatureV4>();

export function sigv4Login(config: Sigv4Config): Login {
  const signer = signers.get(config) ?? signerFor(config);
  signers.set(config, signer);
  return {
    async authorize({ method, host, path: pathAndQuery, headers, body }) {
      const [, path = "", search = ""] = /^([^?]*)\??(.*)$/s.exec(pathAndQuery)!;
      const query = parseQuery(search) as Record<string, string | string[]>;
      try {
        const request = {
          method,
          protocol: "https:",
          hostname: host,
          path,
          query,
          body,
          headers: { host, ...headers },
        };
        // A proxy on the way may change Accept-Encoding, which would invalidate the signature.
        const signed = await signer.sign(request, { unsignableHeaders: new Set(["accept-encoding"]) });
        return signed.headers;
      } catch (error) {
        throw new GatewayError("SIGNING_FAILED", {
          message: `the request to ${host} cannot be signed for AWS: ${quoted(toProblem(error).message)}`,
          hint: "set sigv4.region, and give the gateway AWS credentials: access_key and secret_key, a profile, or an IAM role",
        });
      }
    },
  };
}

function signerFor(config: Sigv4Config): SignatureV4 {
  const { profile } = config;
  const region =
    config.region ?? loadConfig(NODE_REGION_CONFIG_OPTIONS, { ...NODE_REGION_CONFIG_FILE_OPTIONS, profile });
  let provider: Promise<CredentialProvider> | undefined;
  return new SignatureV4({
    service: config.service_name,
    region,
    sha256: Sha256,
    applyChecksum: false,
    async credentials() {
      const credentials = await (await (provider ??= credentialProvider(config, region)))();
      noteSecret(credentials.secretAccessKey);
      noteSecret(credentials.sessionToken ?? "");
      return credentials;
    },
  });
}

/** The AWS SDK's providers cache temporary credentials, and renew them before they expire. */
async function credentialProvider(
  { access_key, secret_key, profile, role_arn, external_id, use_fips_sts_endpoint }: Sigv4Config,
  region: string | (() => Promise<string>),
): Promise<CredentialProvider> {
  const configuredKeys: CredentialProvider | undefined =
    secret_key && (() => Promise.resolve({ accessKeyId: access_key!, secretAccessKey: secret_key.reveal() }));
  if (configuredKeys && role_arn === undefined) return configuredKeys;

  // On Node.js 20 the SDK would print a notice about its future releases into the JSON log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { fromNodeProviderChain, fromTemporaryCredentials } = await import("@aws-sdk/credential-providers");
  const clientConfig = { region, profile, useFipsEndpoint: use_fips_sts_endpoint, requestHandler: STS_TIMEOUTS };
  const masterCredentials = configuredKeys ?? fromNodeProviderChain({ profile, clientConfig });
  if (role_arn === undefined) return masterCredentials;
  const params = { RoleArn: role_arn, RoleSessionName: "brokerscope", ExternalId: external_id };
  return fromTemporaryCredentials({ masterCredentials, params, clientConfig });
}
