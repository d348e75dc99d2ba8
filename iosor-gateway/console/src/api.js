// Calls to the admin API. Paths are relative, so the console also works under a proxy's prefix.

const TOKEN_KEY = "iosor-admin-token";
const TIMEOUT_MS = 15_000;

/** Fires "change" when the token is set or dropped. */
export const session = new EventTarget();

export const isSignedIn = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** Keeps the token for this tab, if the server takes it. @param {string} token */
export async function signIn(token) {
  await request("GET", "v1/status", undefined, token);
  sessionStorage.setItem(TOKEN_KEY, token);
  session.dispatchEvent(new Event("change"));
}

export function signOut() {
  sessionStorage.removeItem(TOKEN_KEY);
  session.dispatchEvent(new Event("change"));
}

/** @param {string} method @param {string} path @param {unknown} [body] */
async function request(method, path, body, token = sessionStorage.getItem(TOKEN_KEY)) {
  const response = await fetch(path, {
    method,
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("iosor does not answer.");
  });
  if (response.status === 401) {
    signOut();
    throw new Error("This token is not accepted.");
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The answer had status ${response.status}.`);
  }
  return response;
}

/** @param {string} method @param {string} path @param {unknown} [body] */
export const call = async (method, path, body) => (await request(method, path, body)).json();

/** A query string without the empty fields. @param {Query} fields */
export function queryString(fields) {
  const given = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  const pairs = given.map(([name, value]) => [name, String(value)]);
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** @param {string} path @param {Query} [query] */
export const get = (path, query = {}) => call("GET", path + queryString(query));

/**
 * The first rows of an export. The rest is never fetched.
 * @param {string} path @param {Query} query @param {number} limit
 */
export async function firstRows(path, query, limit) {
  const response = await request("GET", path + queryString(query));
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let lines = [""];
  while (reader && lines.length <= limit) {
    const { value } = await reader.read();
    if (value === undefined) break;
    const unfinished = lines.pop();
    lines = lines.concat((unfinished + value).split("\n"));
  }
  await reader?.cancel();
  return lines.slice(0, Math.min(limit, lines.length - 1)).map((line) => JSON.parse(line));
}

/** @param {string} id */
export const tenantPath = (id) => `v1/tenants/${encodeURIComponent(id)}`;
