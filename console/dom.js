// Elements are built from values. No text is ever parsed as markup.

import { say } from "./words.js";

/** @import { Block, Child, Inline } from "./types.d.ts" */

/** @param {Element} parent @param {Child} child */
function add(parent, child) {
  if (Array.isArray(child)) for (const each of child) add(parent, each);
  else if (child || child === 0) parent.append(child instanceof Node ? child : String(child));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] A string is its classes.
 * @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? properties && { className: properties } : properties);
  add(element, children);
  return element;
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Makes `parent` show `items`. An unchanged item keeps its element, and so its focus and what is open in it.
 * @template T @param {Element} parent @param {T[]} items @param {(item: T) => Element} draw
 */
export function show(parent, items, draw) {
  const old = new Map([...parent.children].map((child) => [drawnFrom.get(child), child]));
  const wanted = items.map((item) => {
    const source = JSON.stringify(item);
    const element = old.get(source) ?? draw(item);
    old.delete(source);
    drawnFrom.set(element, source);
    return element;
  });
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  const label = nameOf(document.activeElement);
  const place = controlsOf(parent.children[focused]).indexOf(/** @type {HTMLElement} */ (document.activeElement));
  for (const child of [...parent.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((element, index) => {
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
  });
  if (place >= 0 && !parent.contains(document.activeElement)) {
    const controls = controlsOf(wanted[focused]);
    // Never another button: the next Enter must not allow what was not read.
    const same = nameOf(controls[place]) === label ? controls[place] : null;
    const next = same ?? /** @type {HTMLElement} */ (parent);
    if (!same) next.tabIndex = -1;
    next.focus({ preventScroll: true });
  }
}

/** A command's button has the command as its title. @param {Element | null | undefined} control */
function nameOf(control) {
  return control?.getAttribute("title") ?? control?.getAttribute("href") ?? control?.textContent;
}

/** @param {Element | undefined} element */
function controlsOf(element) {
  const all = element ? [element, ...element.querySelectorAll("*")] : [];
  return /** @type {HTMLElement[]} */ (all.filter((each) => each.matches("a, button, input, summary")));
}

/** @param {Inline[]} inlines @returns {Child[]} */
function phrase(inlines) {
  return inlines.map((inline) => {
    if (inline.kind === "styled") {
      return h(
        /** @type {const} */ ({ bold: "strong", italic: "em", strike: "s" })[inline.of[0]],
        "",
        phrase(inline.of[1]),
      );
    }
    if (inline.kind === "link") {
      return h("a", { href: inline.of.url, target: "_blank", rel: "noreferrer" }, phrase(inline.of.label));
    }
    return inline.kind === "code" ? h("code", "", inline.of) : inline.of;
  });
}

/** @param {Block} block @returns {Child} */
function part(block) {
  switch (block.kind) {
    case "paragraph":
      return h("p", "", phrase(block.of));
    case "heading":
      return h("h4", "", phrase(block.of[1]));
    case "code":
      return copyable(block.of.code);
    case "quote":
      return h("blockquote", "", block.of.map(part));
    case "list": {
      const items = block.of.items.map((item) => h("li", "", item.map(part)));
      return block.of.first_number === null ? h("ul", "", items) : h("ol", { start: block.of.first_number }, items);
    }
    case "table": {
      const rows = block.of.rows.map((row, index) =>
        h(
          "tr",
          "",
          row.map((cell) => h(index ? "td" : "th", "", phrase(cell))),
        ),
      );
      return h("div", { className: "scrolls", tabIndex: 0 }, h("table", "", rows));
    }
    case "rule":
      return h("hr");
  }
}

/** @param {Block[]} blocks */
export function markdown(blocks) {
  return blocks.length > 0 && h("div", "prose", blocks.map(part));
}

/** Text with `code` in it. @param {string} text */
export function ticked(text) {
  return text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? h("code", "", piece) : piece));
}

/** @param {string} text */
export function code(text) {
  return h("pre", "", text.trimEnd());
}

/** Code that scrolls sideways, with a button that copies it. @param {string} text */
function copyable(text) {
  const block = h("pre", { tabIndex: 0 }, text.trimEnd());
  const copy = h("button", { type: "button", className: "copy" }, say("copy"));
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text.trimEnd());
      copy.textContent = say("copied");
    } catch {
      // A page on plain HTTP has no clipboard, unless it is on this machine.
      getSelection()?.selectAllChildren(block);
      copy.textContent = say("selected");
    }
    setTimeout(() => copy.replaceChildren(say("copy")), 2000);
  };
  return h("div", "code", block, copy);
}

/** @param {string} path A path on a grid of 24. */
export function icon(path) {
  const [svg, line] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  line.setAttribute("d", path);
  svg.append(line);
  return svg;
}
