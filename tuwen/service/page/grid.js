// The hits as cards, and moving among them with the arrow keys.

import { keyOf } from "./address.js";
import { element, marked, sourceName } from "./elements.js";
import { mediaAddress } from "./server.js";
import { signalBar } from "./signals.js";
import { say } from "./words.js";

const LEAD = 6;
const LONG = 2.5; // times as high as wide; the whole of such a poster would be a sliver

export const canBeExample = (hit) => hit.kind?.startsWith("image");

export const likeOf = (hit) => ({ like: hit.sha256, find: hit.kind === "image" ? "" : hit.kind });

export const originOf = (hit) => [hit.published, hit.author, sourceName(hit.source)].filter(Boolean).join(" · ");

const longest = (spans) => Math.max(0, ...spans.map(([start, end]) => end - start));

/** `link(changes)` gives the properties of an anchor that leads to a changed state. */
export function card(hit, link) {
  const { matches } = hit;
  const inWriting = !hit.excerpt || longest(matches.ocr) >= Math.max(1, longest(matches.excerpt));
  const snippet = inWriting
    ? marked(hit.ocr ?? "", matches.ocr, LEAD)
    : marked(hit.excerpt, matches.excerpt, LEAD);
  const title = hit.title ? marked(hit.title, matches.title) : !hit.excerpt && say("untitled");
  return element(
    "li.card",
    {},
    element(
      "a.open",
      { ...link({ open: keyOf(hit) }), id: `hit-${keyOf(hit)}` },
      face(hit),
      title && element("h2", {}, title),
      element(inWriting && hit.ocr ? "p.snippet.written" : "p.snippet", {}, snippet),
      element("p.origin", {}, originOf(hit)),
      element("p.score", {}, signalBar(hit), hit.score.toFixed(2)),
    ),
    canBeExample(hit) && element("a.like", { ...link(likeOf(hit)), tabIndex: -1 }, say("moreLikeThis")),
  );
}

function face(hit) {
  const hasPicture = hit.sha256 && hit.kind !== "audio";
  const source = hasPicture && mediaAddress(hit.sha256, "thumbnail");
  const onerror = ({ target }) => target.replaceWith("—");
  const onload = ({ target }) => target.classList.toggle("long", target.naturalHeight > LONG * target.naturalWidth);
  return element(
    "div.face",
    { ariaHidden: "true" },
    source ? element("img", { loading: "lazy", alt: "", onerror, onload, src: source }) : hit.kind ? "♪" : "文",
    hit.kind === "video" && element("span.badge", {}, "▶"),
    hit.copies > 0 && element("span.badge.copies", {}, say("copies", hit.copies)),
  );
}

export function moveWithArrows(list, above) {
  list.addEventListener("keydown", (event) => {
    const cards = [...list.querySelectorAll("a.open")];
    const columns = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    const place = cards.indexOf(event.target) + step;
    (place < 0 ? above : cards[Math.min(place, cards.length - 1)]).focus();
  });
}
