// One hit, opened: its picture with the matched words boxed, its post, and its original.

import { element, fill, marked, webLink } from "./elements.js";
import { canBeExample, likeOf, originOf } from "./grid.js";
import { explain } from "./notices.js";
import { describeMedia, describePost, mediaAddress } from "./server.js";
import { signalBar, signalTable } from "./signals.js";
import { say } from "./words.js";

/** What the hit holds is shown at once, and the rest when it arrives. */
export function showDetails(dialog, hit, query, { link, close, previous, next }) {
  const stage = element("div.stage", {}, hit.sha256 && player(hit));
  const facts = element("p.facts");
  const writing = element("section", {}, passage("writingInImage", [{ text: hit.ocr, matches: hit.matches.ocr }]));
  const text = element("section", {}, passage("postText", [{ text: hit.excerpt, matches: hit.matches.excerpt }]));
  const about = element(
    "article",
    { tabIndex: -1 },
    element("h2", { id: "title" }, hit.title ? marked(hit.title, hit.matches.title) : say("untitled")),
    element("p.origin", {}, originOf(hit)),
    element(
      "p.actions",
      {},
      canBeExample(hit) && element("a.button.primary", link(likeOf(hit)), say("moreLikeThis")),
      webLink(hit.url, say("openSource"), " ↗"),
      hit.sha256 && element("a.button", { href: mediaAddress(hit.sha256, "original"), download: "" }, say("download"), " ↓"),
    ),
    facts,
    element("h3", {}, `${say("score")} ${hit.score.toFixed(2)}`),
    signalBar(hit),
    signalTable(hit),
    writing,
    text,
  );
  const controls = [["previous", "‹", previous], ["next", "›", next], ["close", "×", close]].map(
    ([name, sign, onclick]) =>
      element("button", { name, onclick, disabled: !onclick, ariaLabel: say(name), title: say(name) }, sign),
  );
  const focused = dialog.contains(document.activeElement) && document.activeElement.name;
  fill(dialog, element("nav", {}, controls), element("div.panes", {}, hit.sha256 && stage, about));
  dialog.onkeydown = (event) => {
    if (event.target.matches("video, audio") || event.altKey || event.metaKey) return;
    ({ ArrowLeft: previous, ArrowRight: next })[event.key]?.();
  };
  if (!dialog.open) dialog.showModal();
  const mark = writing.querySelector("mark"); // it may be far down a list of names
  if (mark) mark.offsetParent.scrollTop = mark.offsetTop - 2 * mark.offsetHeight;
  (controls.find((control) => control.name === focused && !control.disabled) ?? about).focus({ preventScroll: true });

  const fail = (failure) => fill(facts, element("span.fault", { role: "alert" }, explain(failure)));
  describePost(hit.post, query).then((post) => fill(text, passage("postText", post.texts)), fail);
  if (!hit.sha256) return;
  describeMedia(hit.sha256, query).then((media) => {
    const describe = (width, height) =>
      fill(facts, [width && `${width} × ${height}`, fileSize(media.bytes), media.media_type].filter(Boolean).join(" · "));
    const video = stage.querySelector("video");
    describe(media.width ?? video?.videoWidth, media.height ?? video?.videoHeight);
    video?.addEventListener("loadedmetadata", () => describe(video.videoWidth, video.videoHeight));
    if (media.width) frame(stage.firstChild, media, (media.lines ?? []).flatMap((line) => line.match_boxes));
  }, fail);
}

function player(hit) {
  const thumbnail = mediaAddress(hit.sha256, "thumbnail");
  if (canBeExample(hit)) {
    const image = element("img", { alt: hit.title, src: thumbnail });
    const sharp = element("img", { alt: hit.title, src: mediaAddress(hit.sha256, "preview") });
    sharp.onload = () => image.replaceWith(sharp);
    return element("figure", {}, image);
  }
  const onerror = ({ target }) => target.after(element("p", {}, say("unplayable")));
  const src = mediaAddress(hit.sha256, "original");
  return element(hit.kind, { controls: true, preload: "metadata", poster: thumbnail, onerror, src });
}

/** Gives the figure its image's exact shape, so that boxes can be placed by percentages. */
function frame(figure, { width, height }, boxes) {
  figure.style.setProperty("--shape", width / height);
  figure.style.setProperty("--width", `${Math.max(width, 320)}px`);
  for (const [left, top, right, bottom] of boxes) {
    const box = figure.appendChild(element("span.box"));
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${share * 100}%`).join(" ");
  }
  figure.querySelector(".box")?.scrollIntoView({ block: "nearest" });
}

function passage(heading, texts) {
  const paragraphs = texts.filter(({ text }) => text).map(({ text, matches }) => element("p", {}, marked(text, matches)));
  return paragraphs.length ? [element("h3", {}, say(heading)), element(`div.${heading}`, {}, paragraphs)] : [];
}

const fileSize = (bytes) =>
  bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
