// The search box and the filters: show a state in them, and report what the visitor changes.

import { FILTERS } from "./address.js";
import { element, fill, one, sourceName } from "./elements.js";
import { mediaAddress } from "./server.js";
import { acceptImages } from "./uploads.js";
import { say } from "./words.js";

const query = one("#query");
const options = one("#options");
const example = one("#example");

const typed = () => (query.value.trim() ? { q: query.value.trim() } : {});

export function watchControls(go) {
  one("#search").onsubmit = (event) => {
    event.preventDefault();
    go(example.hidden ? { q: "", ...typed() } : typed());
  };
  acceptImages((upload) => go({ upload, uploadedAt: Date.now() }));
  one("button", example).onclick = () => {
    go({ q: "" });
    query.focus();
  };
  options.onchange = ({ target }) => {
    // Typing a year passes through 0002, 0020 and 0202.
    if (target.type === "date" && target.value.startsWith("0")) return;
    go({ ...typed(), [target.name]: target.value.trim() });
  };
  options.onsubmit = (event) => event.preventDefault();
  one("#unfold").onclick = ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true");
  query.onkeydown = (event) => {
    if (event.key !== "ArrowDown" || event.isComposing) return;
    event.preventDefault();
    one("#hits a")?.focus();
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select, dialog *")) return;
    event.preventDefault();
    query.focus();
    query.select();
  });
}

export function showQuery({ q, like, upload }) {
  const picture = one("img", example);
  query.value = q;
  example.hidden = !like && !upload;
  URL.revokeObjectURL(picture.src);
  if (example.hidden) return picture.removeAttribute("src");
  picture.hidden = false;
  picture.onerror = () => (picture.hidden = true);
  picture.src = upload ? URL.createObjectURL(upload) : mediaAddress(like, "thumbnail");
  one("span", example).textContent = upload ? upload.name : say("likeThis");
}

/** A shared address may name a site that the index does not list. */
export function showOptions(state, find, finds, sources) {
  const hadFocus = one("#finds").contains(document.activeElement);
  const tabs = finds.map((value) =>
    element("label", {}, element("input", { type: "radio", name: "find", value, checked: value === find }), say(value)),
  );
  fill(one("#finds"), tabs);
  if (hadFocus) one("#finds :checked").focus();
  one("#modality").hidden = !state.upload || !finds.includes("image_b");
  const sites = [...new Set(["", ...sources, state.site])];
  fill(options.elements.site, sites.map((value) => element("option", { value }, sourceName(value) || say("anySite"))));
  for (const name of ["as", ...FILTERS, "sort"]) {
    const control = options.elements[name];
    if (control.value !== state[name]) control.value = state[name];
  }
  one("#unfold").classList.toggle("active", FILTERS.some((name) => state[name]));
  options.hidden = false;
}
