// What stands in place of hits: the welcome, nothing found, a failure, the request for the token.

import { element } from "./elements.js";
import { signIn } from "./server.js";
import { say } from "./words.js";

const CAUSES = { 0: "unreachable", 400: "refused", 404: "gone", 413: "tooLarge", 415: "notAnImage" };

export const explain = (failure) => say(CAUSES[failure.status] ?? "unavailable");

const heading = (key) => element("h1", {}, say(key));
const button = (key, onclick) => element("button.primary", { onclick }, say(key));

export const welcome = ({ counts }) => [
  heading("welcome"),
  element("p", {}, say("welcomeHint")),
  element("p.holdings", {}, say("holdings", counts.images, counts.posts)),
  element("p.keys", {}, say("keys")),
];

export const nothing = (clearFilters) => [
  heading("nothing"),
  element("p", {}, say(clearFilters ? "filteredHint" : "nothingHint")),
  clearFilters && button("clearFilters", clearFilters),
];

export const failed = (failure, retry) => [
  heading("failed"),
  element("p.fault", { role: "alert" }, explain(failure)),
  failure.message && element("p.detail", { lang: "en" }, failure.message),
  (!failure.status || failure.status >= 500) && button("retry", retry),
];

/** The token goes into one request's header. The page does not keep it. */
export function locked(retry) {
  const input = element("input", { type: "password", autocomplete: "current-password", required: true, ariaLabel: say("token"), placeholder: say("token") });
  const fault = element("p.fault", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await signIn(input.value.trim().replace(/[^!-~]/g, " "));
      retry();
    } catch (failure) {
      fault.textContent = failure.status === 401 ? say("wrongToken") : explain(failure);
    }
  }
  const form = element("form", { onsubmit }, input, button("unlock", null));
  return [heading("locked"), element("p", {}, say("lockedHint")), form, fault];
}
