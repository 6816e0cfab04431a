/**
 * The schemas of the configuration sections `oauth2` and `sigv4`, which use Prometheus's key names, and of the `tls`
 * section for every server that the gateway connects to.
 */
import * as z from "zod";
import { deadline, flag, secret, text, url } from "./values.js";

export const JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer";

export const tls = z
  .strictObject({
    ca_file: text.optional().describe("PEM file of the authorities to trust, in place of the system's."),
    cert_file: text.optional().describe("PEM file of the client certificate."),
    key_file: text.optional().describe("PEM file of the client certificate's key."),
    server_name: text.optional().describe("The name to verify, where it is not the url's host."),
    insecure_skip_verify: flag.default(false).describe("Accept any certificate."),
  })
  .refine(
    ({ cert_file, key_file }) => !cert_file === !key_file,
    "cert_file and key_file go together: set both or neither",
  );

export const oauth2 = z
  .strictObject({
    token_url: url.describe("The identity provider's token endpoint."),
    client_id: text.min(1).describe("The OAuth client's id."),
    client_secret: secret.optional().describe("The OAuth client's secret."),
    client_secret_file: text.optional().describe("A file that holds the secret. It is read for each new token."),
    scopes: z.array(text).default([]).describe("The scopes to ask for."),
    endpoint_params: z.record(z.string(), text).default({}).describe("Further parameters of the token request."),
    client_auth: z
      .enum(["basic", "body"])
      .optional()
      .describe(
        "Where the id and secret are sent. Default: as basic authentication, and in the body if that is refused.",
      ),
    grant_type: z.enum(["client_credentials", JWT_BEARER]).default("client_credentials").describe("The grant."),
    client_certificate_key: secret.optional().describe("For the JWT grant: the PEM private key that signs the JWT."),
    client_certificate_key_file: text.optional().describe("For the JWT grant: a file that holds that key."),
    client_certificate_key_id: text.optional().describe("For the JWT grant: the `kid` header."),
    signature_algorithm: z.enum(["RS256", "RS384", "RS512"]).default("RS256").describe("For the JWT grant."),
    iss: text.optional().describe("For the JWT grant: the issuer. Default: `client_id`."),
    audience: text.optional().describe("For the JWT grant: the audience. Default: `token_url`."),
    claims: z.record(z.string(), text).default({}).describe("For the JWT grant: further claims."),
    tls_config: tls.prefault({}).describe("TLS settings for `token_url`."),
    timeout: deadline.prefault("10s").describe("The deadline for a token request."),
  })
  .superRefine((given, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    for (const key of ["client_secret", "client_certificate_key"] as const) {
      if (given[key] && given[`${key}_file`]) refuse(`${key}_file`, `cannot be combined with ${key}: keep one`);
    }
    if (given.grant_type === JWT_BEARER && !(given.client_certificate_key ?? given.client_certificate_key_file)) {
      refuse("grant_type", "this grant needs client_certificate_key or client_certificate_key_file");
    }
    if (given.grant_type !== JWT_BEARER && given.audience !== undefined) {
      refuse("audience", "applies only to the JWT grant: for client credentials, put audience under endpoint_params");
    }
  });

export type Oauth2Config = z.output<typeof oauth2> & {
  /** Text to put before the token in the `Authorization` header. Solace selects its OAuth profile this way. */
  tokenPrefix?: string;
};

export const sigv4 = z
  .strictObject({
    region: text.optional().describe("The AWS region. Default: `$AWS_REGION`, else the region of the profile."),
    access_key: text.optional().describe("An access key id. Default: the AWS SDK's usual sources of credentials."),
    secret_key: secret.optional().describe("The secret access key for `access_key`."),
    profile: text.optional().describe("A profile in the AWS configuration files."),
    role_arn: text.optional().describe("An IAM role to assume."),
    external_id: text.optional().describe("The external id that the role requires."),
    use_fips_sts_endpoint: flag.default(false).describe("Assume the role through the FIPS endpoint of STS."),
    service_name: text.default("aps").describe("The AWS service. `aps` is Amazon Managed Service for Prometheus."),
  })
  .refine(
    ({ access_key, secret_key }) => !access_key === !secret_key,
    "access_key and secret_key go together: set both or neither",
  )
  .refine(({ role_arn, external_id }) => role_arn !== undefined || external_id === undefined, {
    path: ["external_id"],
    message: "has no meaning without role_arn",
  });

export type Sigv4Config = z.output<typeof sigv4>;

/**
 * Detects connection settings that combine `oauth2` or `sigv4` with another authentication method. Returns the
 * offending key and an error message.
 */
export function conflictingLogin(section: Record<string, unknown>): { key: string; message: string } | undefined {
  const given = ["oauth2", "sigv4", "oauth", "bearer_token", "username", "password"].filter(
    (key) => section[key] !== undefined,
  );
  const [key, other] = given;
  if (other === undefined || (key !== "oauth2" && key !== "sigv4")) return undefined;
  return { key, message: `cannot be combined with ${other}, since a request has one login: keep one` };
}
