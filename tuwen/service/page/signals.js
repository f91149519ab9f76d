// Show what a score is made of.

import { element } from "./elements.js";
import { say } from "./words.js";

const SIGNALS = ["picture", "writing", "post"];

/** A signal that counts against the hit has no share. */
function sharesOf(hit) {
  const own = SIGNALS.filter((name) => name in hit.signals).map((name) => [name, hit.signals[name]]);
  const total = own.reduce((sum, [, value]) => sum + Math.max(0, value), 0);
  return own.map(([name, value]) => ({ name, value, share: value > 0 ? value / total : 0 }));
}

const percent = (share) => `${Math.round(share * 100)}%`;
const swatch = (name) => element(`i.${name}`);

export function signalBar(hit) {
  const shares = sharesOf(hit);
  const label = shares.map(({ name, share }) => `${say(name)} ${percent(share)}`).join(", ");
  const parts = shares.map(({ name, share }) => {
    const part = swatch(name);
    part.style.width = `${share * 100}%`;
    return part;
  });
  return element("span.bar", { role: "img", ariaLabel: label, title: label }, parts);
}

export const signalLegend = () => SIGNALS.map((name) => element("li", {}, swatch(name), say(name)));

export function signalTable(hit) {
  const rows = sharesOf(hit).map(({ name, value, share }) =>
    element("li", {}, swatch(name), say(name), element("b", {}, percent(share)), `(${value.toFixed(2)})`),
  );
  return element("ul.legend", {}, rows);
}
