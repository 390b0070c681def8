// @ts-nocheck
// The public API, by cookie.

let csrfToken = "";

const FIELDS = { left_on: "leaving date", url: "address", fps: "frame rate", missing_hours: "number of hours", points: "outline", eid: "electronic id" };

/** "birth_date: Input should be…" is meant for programs. */
const plainly = (detail) => detail
  .replace(/\b([a-z_]+)[.\d]*: (?:(?:Input|String|List) should ([^,;]*)[^;]*|(Field required)|Value error, )/g, (_, name, rule, absent) =>
    `the ${FIELDS[name] ?? name.replaceAll("_", " ")} ${rule ? `must ${rule}` : absent ? "is needed" : "is wrong: "}`)
  .replace(/less than or equal to (?=\d{4}-)/g, "before ")
  .replace(/greater than or equal to (?=\d{4}-)/g, "after ")
  .replaceAll("less than or equal to", "at most")
  .replaceAll("greater than or equal to", "at least")
  .replace(/ or datetime| after validation/g, "")
  .replace(/match pattern .*/, "hold only ordinary characters")
  .replace(/(?<=^|\s)(?:url|eid|left_on|national_id|birth_date)(?=$|[\s:,])/g, (name) => FIELDS[name] ?? name.replace("_", " "));

async function call(method, path, { query = {}, body } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const headers = {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const url = given.length ? `${path}?${new URLSearchParams(given)}` : path;
  async function send() {
    const response = await fetch(url, { method, headers: { ...headers, "X-CSRF-Token": csrfToken }, body }).catch(() => null);
    document.body.classList.toggle("offline", !response);
    if (!response) throw new Error("The service does not answer.");
    return response;
  }
  const sentToken = csrfToken;
  let reply = await send();
  // Signing in from another tab replaces the cookie, and with it the token.
  if (reply.status === 403 && method !== "GET" && (await openSession()).csrf_token !== sentToken) reply = await send();
  if (reply.status === 401) location.reload();
  const content = await reply.json().catch(() => null);
  if (reply.ok) return content;
  const detail = content?.detail ?? `the service answered ${reply.status}`;
  const text = plainly(detail);
  throw new Error(`${text[0].toUpperCase()}${text.slice(1)}.`, { cause: content });
}

export const get = (path, query) => call("GET", path, { query });
export const list = async (path, query) => (await get(path, query)).items;
export const post = (path, body, query) => call("POST", path, { body, query });
export const patch = (path, body) => call("PATCH", path, { body });
export const remove = (path) => call("DELETE", path);

export function upload(path, fields, query) {
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value != null && value !== "") body.append(name, value);
  }
  return post(path, body, query);
}

export async function openSession() {
  const session = await get("session");
  csrfToken = session.csrf_token;
  return session;
}
