// Build elements. Strings only ever become text nodes, and only http(s) addresses become links.

export const one = (selector, within = document) => within.querySelector(selector);

/** `tag` may carry classes, as in "p.dim". Children that are null or false are left out. */
export function element(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = Object.assign(document.createElement(name), properties);
  node.classList.add(...classes);
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
  return node;
}

/** The server counts code points. With `lead`, the text starts that far before its first match. */
export function marked(text, spans, lead = Infinity) {
  const characters = Array.from(text);
  let at = spans.length ? Math.max(0, spans[0][0] - lead) : 0;
  const parts = [at > 0 && "…"];
  for (const [start, end] of spans) {
    parts.push(characters.slice(at, start).join(""));
    parts.push(element("mark", {}, characters.slice(start, end).join("")));
    at = end;
  }
  return [...parts, characters.slice(at).join("")];
}

export function webLink(address, ...children) {
  if (!/^https?:\/\//i.test(address ?? "")) return null;
  return element("a.button", { href: address, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

/** An import is named by its whole path. */
export const sourceName = (source) => (source.startsWith("/") ? source.split("/").pop() : source);
