// Bring the page into line with the state in its address, whenever that changes.

import { addressOf, FILTERS, keyOf, readState, scrolledBefore, writeState } from "./address.js";
import { showOptions, showQuery, watchControls } from "./controls.js";
import { showDetails } from "./details.js";
import { fill, one } from "./elements.js";
import { card, moveWithArrows } from "./grid.js";
import * as notices from "./notices.js";
import { describeIndex, Failure, search } from "./server.js";
import { signalLegend } from "./signals.js";
import { say, switchLanguage, translatePage } from "./words.js";

const HITS_AT_FIRST = 30;
const MAX_HITS = 1000;
const BEYOND_REACH = { q: ["image_b"], upload: ["audio"], like: ["videos", "audio"] };
const NO_QUERY = { q: "", like: "", upload: undefined, uploadedAt: undefined };

const list = one("#hits");
const dialog = one("#details");
let shown = { name: null, hits: [] };
let searching = new AbortController();

/** A new query replaces the old one, and any new search starts from its first hits. */
function changed(changes) {
  const isQuery = Object.keys(NO_QUERY).some((field) => field in changes);
  const afresh = "open" in changes ? {} : { open: "", k: "" };
  return { ...readState(), ...(isQuery && NO_QUERY), ...afresh, ...changes };
}

function go(changes, replaces = false) {
  const state = changed(changes);
  const isSame = addressOf(state) === addressOf(readState()) && state.uploadedAt === readState().uploadedAt;
  if (isSame) shown.name = null; // asking again is a wish for fresh results
  writeState(state, replaces || isSame);
  return render();
}

function link(changes) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  }
  return { href: addressOf(changed(changes)), onclick };
}

async function render() {
  const state = readState();
  const name = JSON.stringify({ ...state, open: "" });
  if (name !== shown.name) {
    searching.abort();
    const { signal } = (searching = new AbortController());
    shown = { name, hits: [] };
    const losesFocus = document.activeElement.closest("main, dialog");
    hideDetails();
    if (losesFocus) document.activeElement.blur(); // closing gives it back, perhaps to the search box
    list.ariaBusy = "true";
    try {
      await showSearch(state, signal);
    } catch (failure) {
      if (!(failure instanceof Failure)) throw failure;
      if (!signal.aborted) showFailure(failure);
    }
    if (signal.aborted) return;
    list.ariaBusy = "false";
    if (losesFocus && document.activeElement === document.body) one("#hits a")?.focus({ preventScroll: true });
  }
  showOpened(readState());
}

async function showSearch(state, signal) {
  document.title = [state.q.slice(0, 60), "图文 tuwen"].filter(Boolean).join(" – ");
  showQuery(state);
  const index = await describeIndex(); // each time, since the live index changes
  if (signal.aborted) return;
  const beyond = BEYOND_REACH[state.upload ? "upload" : state.like ? "like" : "q"];
  const finds = index.finds.filter((kind) => !beyond.includes(kind));
  const find = finds.includes(state.find) ? state.find : state.upload ? "posts" : (finds[0] ?? "posts");
  showOptions(state, find, finds, index.sources);
  if (!state.q && !state.like && !state.upload) return show([], notices.welcome(index));
  if (state.upload?.size > index.max_upload_bytes) throw new Failure(413, `> ${index.max_upload_bytes / 2 ** 20} MB`);

  one("#summary p").textContent = say("searching");
  const k = Number(state.k) || HITS_AT_FIRST;
  const filters = Object.fromEntries(FILTERS.map((field) => [field, state[field]]));
  const { hits, notes } = await search(state, { find, k, sort: state.sort, ...filters }, signal);
  const cleared = Object.fromEntries(FILTERS.map((field) => [field, ""]));
  const isFiltered = Object.values(filters).some(Boolean);
  show(hits, hits.length ? [] : notices.nothing(isFiltered && (() => go(cleared))), notes);
  if (!state.k || scrolledBefore()) scrollTo(0, scrolledBefore() ?? 0);
  one("#more").hidden = hits.length < k || k >= MAX_HITS;
  one("#more").onclick = async () => {
    await go({ k: String(Math.min(2 * k, MAX_HITS)) }, true);
    list.children[k]?.firstChild.focus();
  };
}

function show(hits, notice, notes = []) {
  shown.hits = hits;
  fill(list, hits.map((hit) => card(hit, link)));
  fill(one("#notice"), notice);
  fill(one("#summary p"), hits.length && [say("found", hits.length), ...notes].join(" · "));
  fill(one("#summary ul"), hits.length && signalLegend());
  one("#more").hidden = true;
}

function showFailure(failure) {
  show([], failure.status === 401 ? notices.locked(renderAfresh) : notices.failed(failure, renderAfresh));
  one("#notice input")?.focus();
}

function showOpened({ open, q }) {
  const place = shown.hits.findIndex((hit) => keyOf(hit) === open);
  if (place < 0) {
    if (!dialog.firstChild) return;
    hideDetails();
    return document.getElementById(`hit-${dialog.dataset.key}`)?.focus();
  }
  const turnTo = (hit) => hit && (() => go({ open: keyOf(hit) }, true));
  const [previous, next] = [shown.hits[place - 1], shown.hits[place + 1]].map(turnTo);
  dialog.dataset.key = open;
  showDetails(dialog, shown.hits[place], q, { link, close, previous, next });
}

function hideDetails() {
  dialog.close();
  fill(dialog); // which stops a player
}

const close = () => go({ open: "" }, true);

function renderAfresh() {
  translatePage();
  one("#language").textContent = say("otherLanguage");
  shown.name = null;
  render();
}

watchControls(go);
moveWithArrows(list, one("#query"));
dialog.onclose = () => !dialog.open && dialog.firstChild && close(); // by Esc
dialog.addEventListener("click", ({ target }) => target === dialog && close());
one("#language").onclick = () => {
  switchLanguage();
  writeState(readState(), true); // without `lang`, which would undo it on a reload
  renderAfresh();
};
addEventListener("popstate", render);
renderAfresh();
