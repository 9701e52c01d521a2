// Searching and paging, for the lists that can grow long.

import { h, show } from "./dom.js";
import { button, complain } from "./parts.js";
import { language, say } from "./words.js";

/** @import { Page } from "./types.d.ts" */

const TYPING_PAUSE = 200;
const BETWEEN_COSTLY_LOADS = 3000;

/** @param {string} hint @param {() => Promise<unknown>} search */
export function searchBox(hint, search) {
  const input = h("input", { type: "search", className: "search", placeholder: say(hint), ariaLabel: say(hint) });
  /** @type {ReturnType<typeof setTimeout>} */
  let timer;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => search().catch(complain), TYPING_PAUSE);
  };
  return input;
}

/** Shows where in a list its page is, and turns it. @param {() => Promise<unknown>} load */
export function pager(load) {
  const element = h("div", "pager");
  const state = { element, page: 0, update };
  /** @param {string} label @param {string} sign @param {number} page @param {boolean} disabled */
  const turn = (label, sign, page, disabled) => {
    const go = () => {
      state.page = page;
      return load();
    };
    return Object.assign(button(sign, go, "quiet"), { ariaLabel: say(label), title: say(label), disabled });
  };
  /** @param {Page<unknown>} shown */
  function update({ page, size, total }) {
    const last = Math.ceil(total / size) - 1;
    const [first, end] = [page * size + 1, Math.min(total, (page + 1) * size)];
    show(element, last > 0 ? [[page, total]] : [], () =>
      h(
        "div",
        "",
        turn("first_page", "«", 0, page === 0),
        turn("previous_page", "‹", page - 1, page === 0),
        h("span", "faint", say("of_total", first, end, total.toLocaleString(language()))),
        turn("next_page", "›", page + 1, page === last),
        turn("last_page", "»", last, page === last),
      ),
    );
  }
  return state;
}

/**
 * Fetches and draws. An answer is dropped if a later request has been made, so that it never overwrites a newer one.
 * @template T @param {() => Promise<T>} fetch @param {(answer: T) => void} draw
 */
export function loader(fetch, draw) {
  let latest = 0;
  return async () => {
    const own = ++latest;
    const answer = await fetch();
    if (own === latest) draw(answer);
  };
}

/** For a list that is too costly to load at every change. The last change is never missed. @param {() => Promise<void>} load */
export function rarely(load) {
  let next = 0;
  let isWaiting = false;
  const run = () => {
    isWaiting = false;
    next = Date.now() + BETWEEN_COSTLY_LOADS;
    return load();
  };
  return async () => {
    if (isWaiting) return;
    if (Date.now() >= next) return run();
    isWaiting = true;
    // The page's own loop reports a gateway that does not answer.
    setTimeout(() => run().catch(() => {}), next - Date.now());
  };
}
