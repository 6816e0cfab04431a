import assert from "node:assert/strict";
import { createHash, createHmac, createVerify, generateKeyPairSync } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";
import { parseConfig } from "../../../../src/config/load.js";
import { JWT_BEARER } from "../../../../src/schema/login.js";
import { defer, eventually, fakeClock, serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { grpcServer, listen } from "../../../support/backends.js";
import { startGateway } from "../../../support/gateway.js";
import { clientOf, textOf } from "./harness.js";

// Every test gives its keys explicitly. These variables make sure that the AWS SDK has nowhere else to look.
for (const name of Object.keys(process.env)) if (/^AWS_|_proxy$/i.test(name)) delete process.env[name];
Object.assign(process.env, {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
});

/** An identity provider that issues token-1, token-2 and so on, unless `answer` is replaced. */
async function startProvider(t) {
  const provider = { asked: [], issued: 0 };
  provider.answer = () => [200, { access_token: `token-${++provider.issued}`, expires_in: "3600" }];
  const url = await serve(t, async (request, response) => {
    const asked = Object.fromEntries(new URLSearchParams(await text(request)));
    if (request.headers.authorization) asked.basic = atob(request.headers.authorization.slice("Basic ".length));
    provider.asked.push(asked);
    const [status, body] = await provider.answer(asked);
    response.writeHead(status).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  provider.oauth2 = { token_url: `${url}/token`, client_id: "mq-gateway", client_secret: "s3cret+word" };
  return provider;
}

const echoLogin = (t) => serve(t, (request, response) => response.end(request.headers.authorization));

test("a token is shared by concurrent requests, renewed early, and kept while the provider is down", async (t) => {
  const provider = await startProvider(t);
  const clock = fakeClock();
  const oauth2 = { ...provider.oauth2, scopes: ["read", "write"], endpoint_params: { audience: "metrics" } };
  const client = clientOf(t, await echoLogin(t), { oauth2 }, { clock, connections: 2 });
  const after = (minutes) => (clock.advance(minutes * 60_000), textOf(client));

  assert.deepEqual(await Promise.all([after(0), after(0)]), ["Bearer token-1", "Bearer token-1"]);
  assert.deepEqual(provider.asked, [
    { grant_type: "client_credentials", scope: "read write", audience: "metrics", basic: "mq-gateway:s3cret%2Bword" },
  ]);
  assert.equal(await after(54), "Bearer token-1");
  assert.equal(await after(2), "Bearer token-2");
  provider.answer = () => [503, "<html>s3cret+word</html>"];
  assert.equal(await after(56), "Bearer token-2");
  await assert.rejects(after(5), { code: "OAUTH_FAILED", message: /\/token gave no OAuth token: status 503$/ });
});

test("a provider that refuses basic authentication gets the secret in the body from then on", async (t) => {
  const provider = await startProvider(t);
  const file = join(temporaryDirectory(t), "secret");
  writeFileSync(file, "first\n");
  provider.answer = ({ client_secret }) =>
    client_secret ? [200, `access_token=for-${client_secret}&expires_in=60`] : [401, { error: "invalid_client" }];
  const clock = fakeClock();
  const oauth2 = { ...provider.oauth2, client_secret: undefined, client_secret_file: file };
  const client = clientOf(t, await echoLogin(t), { oauth2 }, { clock });
  assert.equal(await textOf(client), "Bearer for-first");
  writeFileSync(file, "rotated\n");
  clock.advance(31_000);
  assert.equal(await textOf(client), "Bearer for-rotated");
  assert.deepEqual(
    provider.asked.map(({ basic }) => basic),
    ["mq-gateway:first", undefined, undefined],
  );
});

test("a revoked token is replaced at once, but a server that refuses all tokens cannot flood the provider", async (t) => {
  const provider = await startProvider(t);
  let valid = "Bearer token-2";
  const url = await serve(t, ({ headers }, response) =>
    response.writeHead(headers.authorization === valid ? 200 : 401).end("ok"),
  );
  const client = clientOf(t, url, { oauth2: provider.oauth2 }, { clock: fakeClock() });
  assert.equal(await textOf(client), "ok");
  valid = "none";
  for (let count = 0; count < 5; count++) await assert.rejects(textOf(client), { code: "LOGIN_REFUSED" });
  assert.equal(provider.issued, 2);
});

test("a token does not follow a redirect to another origin, and a hung provider does not delay an abort", async (t) => {
  const provider = await startProvider(t);
  const location = await echoLogin(t);
  const url = await serve(t, (_, response) => response.writeHead(302, { location }).end());
  assert.equal(await textOf(clientOf(t, url, { oauth2: provider.oauth2 })), "");

  const stopping = new AbortController();
  provider.answer = () => new Promise(() => stopping.abort());
  const request = textOf(clientOf(t, url, { oauth2: provider.oauth2 }), { signal: stopping.signal });
  await assert.rejects(request, /cancelled/);
});

test("the JWT grant sends an assertion that the public key verifies", async (t) => {
  const provider = await startProvider(t);
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const oauth2 = {
    token_url: provider.oauth2.token_url,
    client_id: "mq",
    grant_type: JWT_BEARER,
    client_certificate_key: privateKey.export({ type: "pkcs1", format: "pem" }),
    client_certificate_key_id: "key-1",
    claims: { team: "payments" },
  };
  assert.equal(await textOf(clientOf(t, await echoLogin(t), { oauth2 })), "Bearer token-1");
  const [header, claims, signature] = provider.asked[0].assertion.split(".");
  assert.ok(createVerify("RSA-SHA256").update(`${header}.${claims}`).verify(publicKey, signature, "base64url"));
  const decode = (part) => JSON.parse(Buffer.from(part, "base64url"));
  assert.equal(decode(header).kid, "key-1");
  const { iss, sub, aud, team, exp, iat } = decode(claims);
  assert.deepEqual([iss, sub, aud, team, exp - iat], ["mq", "mq", oauth2.token_url, "payments", 300]);
});

/** Checks a signature by the steps in AWS's documentation. Returns the credential scope, or "invalid". */
function verifySigv4({ method, url, headers }, body, secrets) {
  const pattern = /^AWS4-HMAC-SHA256 Credential=(\w+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)$/;
  const [, keyId, scope, names, signature] = pattern.exec(headers.authorization);
  const sha256 = (data) => createHash("sha256").update(data).digest("hex");
  const { pathname, searchParams } = new URL(url, "http://any");
  const query = [...searchParams].map((pair) => pair.map(encodeURIComponent).join("=")).sort();
  const lines = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const canonical = [method, pathname.replaceAll("%", "%25"), query.join("&"), lines.join(""), names, sha256(body)];
  const toSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical.join("\n"))].join("\n");
  const hmac = (key, data) => createHmac("sha256", key).update(data).digest();
  const expected = hmac(scope.split("/").reduce(hmac, `AWS4${secrets[keyId]}`), toSign).toString("hex");
  return signature === expected && names.includes("host") ? `${keyId}${scope.slice(8)}` : "invalid";
}

const KEYS = { region: "eu-west-1", access_key: "AKIDTEST", secret_key: "test/secret+key" };
const SECRETS = { AKIDTEST: KEYS.secret_key, ASIAROLE: "role-secret" };

test("sigv4 signs the path, the query and the body", async (t) => {
  const url = await serve(t, async (request, response) =>
    response.end(verifySigv4(request, await buffer(request), SECRETS)),
  );
  const client = clientOf(t, `${url}/workspaces/ws%201?b=2&a=x%2Fy`, { sigv4: KEYS, headers: { "X-Tenant": "a" } });
  for (const request of [{}, { path: "/api?c=1&c=0" }, { method: "POST", body: Buffer.from([0, 255, 1]) }]) {
    assert.equal(await textOf(client, request), "AKIDTEST/eu-west-1/aps/aws4_request");
  }
});

test("role_arn assumes the role once, and signs with its temporary keys", async (t) => {
  const asked = [];
  process.env.AWS_ENDPOINT_URL_STS = await serve(t, async (request, response) => {
    const body = await buffer(request);
    const { RoleArn, ExternalId } = Object.fromEntries(new URLSearchParams(String(body)));
    asked.push([verifySigv4(request, body, SECRETS), RoleArn, ExternalId]);
    if (!ExternalId) {
      const denial = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>denied</Message></Error></ErrorResponse>";
      return response.writeHead(403).end(denial);
    }
    response.end(`<AssumeRoleResponse><AssumeRoleResult><Credentials>
      <AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>
      <SessionToken>session</SessionToken><Expiration>${new Date(Date.now() + 3_600_000).toISOString()}</Expiration>
      </Credentials></AssumeRoleResult></AssumeRoleResponse>`);
  });
  defer(t, () => delete process.env.AWS_ENDPOINT_URL_STS);
  const url = await serve(t, (request, response) =>
    response.end(`${verifySigv4(request, "", SECRETS)} ${request.headers["x-amz-security-token"]}`),
  );
  const role_arn = "arn:aws:iam::123456789012:role/metrics";
  const client = clientOf(t, url, { sigv4: { ...KEYS, role_arn, external_id: "shop" } });
  for (let count = 0; count < 2; count++)
    assert.equal(await textOf(client), "ASIAROLE/eu-west-1/aps/aws4_request session");
  assert.deepEqual(asked, [["AKIDTEST/eu-west-1/sts/aws4_request", role_arn, "shop"]]);
  await assert.rejects(textOf(clientOf(t, url, { sigv4: { ...KEYS, role_arn } })), {
    code: "SIGNING_FAILED",
    message: /denied/,
  });
});

test("scrapes, discovery, exporters, gRPC and telemetry all log in, and no token is shown", async (t) => {
  const provider = await startProvider(t);
  const { oauth2 } = provider;
  const logins = {};
  const url = await serve(t, async (request, response) => {
    const { authorization } = request.headers;
    const body = await buffer(request);
    logins[request.url] = authorization.startsWith("AWS4") ? verifySigv4(request, body, SECRETS) : authorization;
    if (request.url === "/targets") response.end(JSON.stringify([{ targets: [new URL(url).host] }]));
    else if (request.url === "/metrics") response.end(`ok 1\nunreadable ${authorization}\n`);
    else response.writeHead(204).end();
  });
  const Metrics = ({ metadata }, done) => {
    [logins.grpc] = metadata.get("authorization");
    done(null, Buffer.alloc(0));
  };
  const { port } = await listen(t, grpcServer(t, { Metrics }));
  const run = await startGateway(t, {
    discovery: [{ type: "http", url: `${url}/targets`, oauth2, scrape: { name: "app", oauth2 } }],
    exporters: [
      { type: "prometheus_remote_write", endpoint: `${url}/write`, sigv4: KEYS },
      { type: "otlp", protocol: "grpc", endpoint: `http://127.0.0.1:${port}`, oauth2 },
    ],
    telemetry: { endpoint: url, interval: "1s", sigv4: KEYS },
  });
  await run.round();
  await eventually(() => assert.ok(logins["/v1/metrics"]));
  const signed = "AKIDTEST/eu-west-1/aps/aws4_request";
  assert.deepEqual(logins, {
    "/targets": "Bearer token-1",
    "/metrics": "Bearer token-2",
    grpc: "Bearer token-3",
    "/write": signed,
    "/v1/metrics": signed,
  });
  const shown = JSON.stringify([run.logs, run.gateway.status()]);
  assert.match(shown, /unreadable Bearer \*\*\*/);
  assert.doesNotMatch(shown, /token-\d|s3cret|secret\+key/);
});

test("a second login, or half of one, is refused by name", () => {
  const oauth2 = { token_url: "http://127.0.0.1/token", client_id: "a" };
  for (const [login, message] of [
    [{ oauth2, bearer_token: "b" }, /oauth2: cannot be combined with bearer_token/],
    [{ oauth2, sigv4: KEYS }, /oauth2: cannot be combined with sigv4/],
    [{ sigv4: KEYS, username: "b" }, /sigv4: cannot be combined with username/],
    [{ sigv4: { access_key: "A" } }, /access_key and secret_key go together/],
    [{ oauth2: { ...oauth2, audience: "x" } }, /put audience under endpoint_params/],
  ]) {
    assert.throws(() => parseConfig({ scrapes: [{ name: "a", url: "http://127.0.0.1:1", ...login }] }), message);
  }
});

test("a token in the path or query of a broker's url is sent, and never shown", async (t) => {
  const asked = [];
  const url = await serve(t, (request, response) => {
    asked.push(request.url);
    response.writeHead(request.url.includes("/metrics") ? 500 : 404).end();
  });
  const run = await startGateway(t, {
    brokers: [
      { type: "rabbitmq", node: "a", url: `${url}/PATHTOKEN/metrics?key=QUERYTOKEN` },
      { type: "lavinmq", node: "b", url: `${url}/PATHTOKEN/`, management: { url: `${url}/PATHTOKEN`, username: "u" } },
      { type: "solace", node: "c", url: `${url}/PATHTOKEN` },
    ],
  });
  await run.round();
  for (const path of ["/PATHTOKEN/metrics?key=QUERYTOKEN", "/PATHTOKEN/metrics", "/PATHTOKEN/SEMP"]) {
    assert.ok(asked.includes(path), path);
  }
  const shown = JSON.stringify([run.logs, run.gateway.status()]);
  assert.match(shown, /\/\*\*\*\/metrics answered 500/);
  assert.doesNotMatch(shown, /TOKEN/);
});
