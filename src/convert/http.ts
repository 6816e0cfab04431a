/** Converts Prometheus's HTTP client settings, which scrapes, discovery and remote write share. */
import { oauth2 as oauth2Schema, sigv4 as sigv4Schema } from "../schema/login.js";
import { reference, type Settings } from "./output.js";
import type { Section } from "./section.js";

const USE_VARIABLES = "set HTTP_PROXY, HTTPS_PROXY and NO_PROXY in the gateway's environment";
export const HTTP_ADVICE = { proxy_url: USE_VARIABLES, no_proxy: USE_VARIABLES };

/** By Azure cloud: the login server, and the scope of Azure Monitor. */
const AZURE_CLOUDS: Record<string, readonly [string, string] | undefined> = {
  AzurePublic: ["login.microsoftonline.com", "https://monitor.azure.com//.default"],
  AzureGovernment: ["login.microsoftonline.us", "https://monitor.azure.us//.default"],
  AzureChina: ["login.chinacloudapi.cn", "https://monitor.azure.cn//.default"],
};

/**
 * Converts the login, headers and TLS settings of a job, a service discovery or a `remote_write` entry to the gateway's
 * keys.
 */
export function httpSettings(section: Section): Settings {
  section.ignore("enable_http2", "proxy_from_environment");
  if (section.flag("follow_redirects") === false) section.omit("follow_redirects", "the gateway follows redirects");

  const basic = section.section("basic_auth");
  const [username, password] = [secretOf(basic, "username"), secretOf(basic, "password")];
  basic.finish();

  const authorization = section.section("authorization");
  const type = authorization.text("type") || "Bearer";
  const credentials = secretOf(authorization, "credentials") ?? secretOf(section, "bearer_token");
  authorization.finish();
  const isBearer = type.toLowerCase() === "bearer";

  return {
    username,
    password,
    bearer_token: isBearer ? credentials : undefined,
    oauth2: section.has("oauth2") ? oauth2Of(section.section("oauth2")) : azureOf(section),
    sigv4: section.isSection("sigv4") ? sigv4Of(section.section("sigv4")) : undefined,
    headers: { ...headersOf(section), Authorization: !isBearer && credentials ? `${type} ${credentials}` : undefined },
    tls: tlsOf(section.section("tls_config")),
  };
}

/** Moves a login out of a url, since the gateway takes it only as `username` and `password`. */
export function splitLogin(url: string): { url: string; login: Settings } {
  const [, scheme, username, password, rest] = /^(\w+:\/\/)([^/:@]*)(?::([^/]*))?@(.*)$/s.exec(url) ?? [];
  if (rest === undefined) return { url, login: {} };
  const login = { username: decodeURIComponent(username!), password: password && decodeURIComponent(password) };
  return { url: scheme + rest, login };
}

/** The value of `key`, or a reference to the file in `key_file`, which the gateway then rereads as Prometheus does. */
function secretOf(section: Section, key: string): string | undefined {
  const [value, file] = [section.text(key), section.path(`${key}_file`)];
  return file === undefined ? value || undefined : reference(`file:${file}`);
}

function headersOf(section: Section): Settings {
  // vmagent has a list of "Name: value", and Prometheus's remote_write has a map.
  const plain = section.isList("headers")
    ? section.texts("headers").map((line) => /^\s*([^:]*?)\s*(?::\s*(.*))?$/s.exec(line)!.slice(1) as [string, string])
    : Object.entries(section.pairs("headers"));
  const structured = section.section("http_headers");
  const joined = structured.keys.map((name): [string, string] => {
    const header = structured.section(name);
    const files = header.texts("files").map((file) => reference(`file:${header.resolve(file)}`));
    const values = [...header.texts("values"), ...header.texts("secrets"), ...files];
    header.finish();
    return [name, values.join(", ")];
  });
  return Object.fromEntries([...plain, ...joined].filter(([, value]) => value));
}

function tlsOf(tls: Section): Settings {
  const settings = {
    ca_file: tls.path("ca_file"),
    cert_file: tls.path("cert_file"),
    key_file: tls.path("key_file"),
    server_name: tls.text("server_name") || undefined,
    insecure_skip_verify: tls.flag("insecure_skip_verify") || undefined,
  };
  // Node.js already requires TLS 1.2.
  if (!tls.has("min_version") || tls.text("min_version") === "TLS12") tls.ignore("min_version");
  else tls.omit("min_version", "the gateway accepts TLS 1.2 and 1.3");
  const saveAs = (key: string): string => `save the PEM text in a file, and name that file in tls.${key}_file`;
  tls.finish({ ca: saveAs("ca"), cert: saveAs("cert"), key: saveAs("key") });
  return settings;
}

function oauth2Of(oauth2: Section): Settings {
  const special: Settings = {
    scopes: oauth2.texts("scopes"),
    endpoint_params: oauth2.pairs("endpoint_params"),
    claims: oauth2.pairs("claims"),
    tls_config: tlsOf(oauth2.section("tls_config")),
  };
  const plain = (key: string): unknown => (key.endsWith("_file") ? oauth2.path(key) : oauth2.text(key) || undefined);
  const settings = Object.keys(oauth2Schema.shape).map((key) => [key, special[key] ?? plain(key)] as const);
  oauth2.ignore("proxy_from_environment");
  oauth2.finish(HTTP_ADVICE);
  return Object.fromEntries(settings);
}

function sigv4Of(sigv4: Section): Settings {
  const settings = Object.keys(sigv4Schema.shape).map((key) => [key, sigv4.text(key) || undefined] as const);
  sigv4.finish();
  return Object.fromEntries(settings);
}

/** Azure's login with a client secret is plain OAuth 2.0. */
function azureOf(section: Section): Settings | undefined {
  if (!section.has("azuread")) return undefined;
  const azure = section.section("azuread");
  const cloud = AZURE_CLOUDS[azure.text("cloud") || "AzurePublic"] ?? azure.refuse("cloud", "is not an Azure cloud");
  if (!azure.has("oauth")) {
    return void azure.omit(undefined, "the gateway logs in to Azure only with a client secret: add oauth2 with one");
  }
  const oauth = azure.section("oauth");
  const settings = {
    token_url: `https://${cloud[0]}/${oauth.requiredText("tenant_id")}/oauth2/v2.0/token`,
    client_id: oauth.requiredText("client_id"),
    client_secret: oauth.requiredText("client_secret"),
    scopes: [azure.text("scope") || cloud[1]],
  };
  oauth.finish();
  azure.finish();
  return settings;
}
