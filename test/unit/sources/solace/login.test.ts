import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { parseConfig } from "../../../../src/config/load.js";
import { serve } from "../../../../tools/rig/basics.js";
import { envelope, refusals } from "../../../../tools/simulators/solace/simulator.js";
import { startRig } from "../../../support/solace-rig.js";

/** A monitor node is asked the least. */
const role = "monitor";

async function startProvider(t) {
  const provider = { asked: [], token: "first", status: 200 };
  const url = await serve(t, async (request, response) => {
    provider.asked.push({
      ...Object.fromEntries(new URLSearchParams(await text(request))),
      login: request.headers.authorization,
    });
    const refusal = { error: "invalid_client", error_description: "s3cret: is wrong" };
    response
      .writeHead(provider.status)
      .end(JSON.stringify(provider.status === 200 ? { access_token: provider.token, expires_in: 3600 } : refusal));
  });
  return Object.assign(provider, {
    oauth: { token_url: `${url}/token`, client_id: "scope", client_secret: "s3cret:" },
  });
}

test("a bearer token is sent as it is", async (t) => {
  const rig = await startRig(t, { role, login: { token: "abc" } }, { bearer_token: "abc" });
  assert.equal((await rig.round()).value("broker.up"), 1);
});

test("an OAuth token is reused, renewed early, kept through an outage, and replaced when revoked", async (t) => {
  const provider = await startProvider(t);
  const rig = await startRig(t, { role, login: { token: "first" } }, { oauth: { ...provider.oauth, scope: "semp" } });
  const after = async (minutes) => [(await rig.round(minutes * 60_000)).value("broker.up"), provider.asked.length];
  assert.deepEqual(await after(1), [1, 1]);
  assert.deepEqual(provider.asked[0], {
    grant_type: "client_credentials",
    scope: "semp",
    login: `Basic ${btoa("scope:s3cret%3A")}`,
  });
  assert.deepEqual(await after(54), [1, 1]);
  provider.status = 503;
  assert.deepEqual(await after(2), [1, 2]);
  provider.status = 200;
  assert.deepEqual(await after(3), [1, 3]);
  rig.state.login.token = provider.token = "second";
  assert.deepEqual(await after(1), [1, 4]);
  rig.state.login.token = "never given";
  assert.deepEqual(await after(1), [0, 5]);
  assert.equal(rig.endpoint("status").error.code, "LOGIN_REFUSED");
});

test("the issuer picks the profile, and a refusal names no secret", async (t) => {
  const provider = await startProvider(t);
  provider.status = 401;
  const oauth = { ...provider.oauth, issuer: "urn:idp", client_auth: "body" };
  const rig = await startRig(t, { role, login: { token: "~dXJuOmlkcA~first" } }, { oauth });
  await rig.round();
  assert.match(rig.endpoint("status").error.message, /status 401, invalid_client/);
  assert.doesNotMatch(JSON.stringify([rig.logs, rig.gateway.status()]), /s3cret/);
  provider.status = 200;
  assert.equal((await rig.round()).value("broker.up"), 1);
  assert.deepEqual([provider.asked[1].client_secret, provider.asked[1].login], ["s3cret:", undefined]);
});

test("a token that the broker repeats is taken out", async (t) => {
  const provider = Object.assign(await startProvider(t), { token: "eyJ.only-for-this-test" });
  const intercept = ({ headers }) => envelope(refusals.fail(`bad credential ${headers.authorization}`, "fail", 2));
  const rig = await startRig(t, { intercept }, { oauth: { ...provider.oauth, issuer: "urn:idp" } });
  await rig.round();
  assert.match(rig.endpoint("status").error.message, /bad credential Bearer \S*\*\*\*/);
  assert.doesNotMatch(JSON.stringify([rig.logs, rig.gateway.status()]), /only-for-this-test/);
});

test("two ways to log in are refused", () => {
  const oauth = { token_url: "http://127.0.0.1/token", client_id: "a", client_secret: "b" };
  assert.throws(
    () => parseConfig({ brokers: [{ type: "solace", oauth, bearer_token: "c" }] }),
    /oauth cannot be combined/,
  );
});
