// Calls to the HTTP API. Addresses are relative, so that a proxy may serve it under any path.

export class Failure extends Error {
  /** Status 0 means that there was no answer. */
  constructor(status, detail = "") {
    super(detail);
    this.status = status;
  }
}

async function call(path, parameters = {}, options = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  let response, body;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(given)}`, options);
    body = response.headers.get("content-type") === "application/json" ? await response.json() : null;
  } catch {
    throw new Failure(0);
  }
  if (!response.ok) throw new Failure(response.status, body?.error);
  return body;
}

export function search({ q, like, upload, as }, options, signal) {
  const posting = { method: "POST", body: upload, signal };
  if (upload) return call("search/image", { is_image_b: as === "image_b", ...options }, posting);
  if (like) return call(`search/like/${encodeURIComponent(like)}`, options, { signal });
  return call("search", { q, excerpt: "match", ...options }, { signal });
}

export const describeIndex = () => call("index");
export const describePost = (id, q) => call(`posts/${id}`, { q });
export const describeMedia = (sha256, q) => call(`media/${sha256}`, { q });
export const mediaAddress = (sha256, form) => `api/media/${encodeURIComponent(sha256)}/${form}`;
export const signIn = (token) =>
  call("session", {}, { method: "POST", headers: { Authorization: `Bearer ${token}` } });
