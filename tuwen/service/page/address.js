// The page's state lives in its address, so that links, reloads and the back button all work.

export const FILTERS = ["site", "author", "since", "until"];
const FIELDS = ["q", "like", "as", "find", ...FILTERS, "sort", "k", "open"];

/** An uploaded image cannot be shared. It stays with its entry in this tab's history. */
export function readState() {
  const given = new URLSearchParams(location.search);
  const state = Object.fromEntries(FIELDS.map((field) => [field, given.get(field) ?? ""]));
  return { ...state, upload: history.state?.upload, uploadedAt: history.state?.uploadedAt };
}

export function addressOf(state) {
  const given = new URLSearchParams(FIELDS.filter((f) => state[f]).map((f) => [f, state[f]]));
  return `${location.pathname}?${given}`.replace(/\?$/, "");
}

export function writeState(state, replaces) {
  const { upload, uploadedAt } = state;
  if (!replaces) history.replaceState({ ...history.state, scrolled: scrollY }, "");
  history[replaces ? "replaceState" : "pushState"]({ upload, uploadedAt }, "", addressOf(state));
}

/** How far down the visitor was on leaving this entry. The browser restores that before there are hits. */
export const scrolledBefore = () => history.state?.scrolled;

export const keyOf = (hit) => `${hit.post.slice(0, 12)}-${hit.sha256?.slice(0, 12) ?? ""}`;
