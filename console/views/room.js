// The room: its cards, and the box to write in.

import { get } from "../api.js";
import { composer } from "../composer.js";
import { h, markdown, show } from "../dom.js";
import { file } from "../files.js";
import { loader, pager, searchBox } from "../lists.js";
import { avatar, button, commands, lookOf, nothing, time } from "../parts.js";
import { say } from "../words.js";
import { modelForm, projectForm } from "./settings.js";

/** @import { Overview, Page, Post, Posts, View } from "../types.d.ts" */

const NEAR_THE_END = 60;
/** The gateway cuts a message at 32,000 characters. */
const MAX_MESSAGE_LENGTH = 30_000;

/** @param {Post} posted @param {(number: number, name: string) => void} answer */
function card({ number, at, content: { layout, text, files = [], frame, body = [] } }, answer) {
  const attached =
    files.length > 0 &&
    h(
      "div",
      "actions",
      files.map(({ key, name }) => file(`files/${key}`, name)),
    );
  if (layout === "person")
    return h("article", { className: "mine", ariaLabel: say("you") }, h("div", "bubble", text, attached), time(at));
  const { author = null, tone = null, note = null, buttons = [] } = frame ?? {};
  const name = author?.title ?? say("gateway");
  const task = ["task", "step", "review"].includes(layout) && note?.match(/^.{0,24}?#(\d+)/u)?.[1];
  const debate = ["debate", "verdict"].includes(layout) && note?.match(/\d+/)?.[0];
  const [headline, ...rest] = (note ?? text ?? "").split("\n");
  const hasHeadline = ["task", "step", "review", "hand-off", "debate", "verdict"].includes(layout);
  const words = [
    hasHeadline && h("p", "headline", headline),
    h("p", "note", hasHeadline ? rest.join("\n") : (note ?? text)),
  ];
  const isFootnote = ["reply", "progress"].includes(layout);
  const tools = h(
    "span",
    "tools",
    task && h("a", { href: `#/board/${task}` }, say("open_task")),
    debate && h("a", { href: `#/debates/${debate}` }, say("open_debate")),
    button(say("reply"), async () => answer(number, name), "quiet"),
  );
  return h(
    "article",
    `post ${layout} ${author?.color ?? "grey"} ${author && tone === "success" ? "" : (tone ?? "")}`,
    avatar(author),
    h(
      "div",
      "said",
      h("header", "", h("b", "", name), time(at), tools),
      h("div", "card", isFootnote ? [markdown(body), words] : [words, markdown(body)], attached, commands(buttons)),
    ),
  );
}

/** Keeps the end of `content` in sight as it grows, unless the reader has scrolled up. @param {HTMLElement} scroller @param {HTMLElement} content */
function follow(scroller, content) {
  let isFollowing = true;
  let lastTop = 0;
  const toEnd = () => {
    isFollowing = true;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  };
  scroller.onscroll = () => {
    const isNearTheEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
    isFollowing = isNearTheEnd || (isFollowing && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  };
  const watch = new ResizeObserver(() => isFollowing && content.querySelector("article") && toEnd());
  watch.observe(content);
  watch.observe(scroller);
  return toEnd;
}

/** The search of the room's whole past. @param {(posted: Post) => Element} draw @param {(isOn: boolean) => void} onSwitch */
function finder(draw, onSwitch) {
  const [count, found] = [h("p", "faint"), h("div", "posts")];
  const pages = pager(() => load());
  const input = searchBox("search_room", () => {
    pages.page = 0;
    return load();
  });
  const element = h(
    "div",
    { className: "scroller", hidden: true },
    h("div", "column list", count, pages.element, found),
  );
  /** @returns {Promise<Page<Post> | null>} */
  const fetchFound = async () =>
    input.value.trim() ? get("room/search", { search: input.value, page: pages.page }) : null;
  const load = loader(fetchFound, (page) => {
    element.hidden = !page;
    onSwitch(Boolean(page));
    if (!page) return;
    count.textContent = say("found", page.total);
    pages.update(page);
    show(found, page.items, draw);
  });
  const close = () => {
    input.value = "";
    return load();
  };
  return { input, element, close };
}

/** @type {View} */
export function room(root) {
  const [intro, posts, working] = [h("div", "intro"), h("div", { className: "posts", role: "log" }), h("p", "working")];
  /** All that have been fetched, by their numbers. @type {Map<number, Post>} */
  const known = new Map();
  /** The number below which there are further posts. @type {number | null | undefined} */
  let earlier;

  /** @param {Post} posted */
  const draw = (posted) =>
    card(posted, (number, name) => {
      box.draft.change({ reply: { number, name } });
      box.input.focus();
    });
  /** @param {Post[]} page */
  const add = (page) => {
    for (const posted of page) known.set(posted.number, posted);
    show(
      posts,
      [...known.values()].sort((a, b) => a.number - b.number),
      draw,
    );
    more.hidden = !earlier;
  };
  const showEarlier = async () => {
    const page = /** @type {Posts} */ (await get("room", { before: earlier ?? 0 }));
    const below = scroller.scrollHeight - scroller.scrollTop;
    earlier = page.earlier;
    add(page.items);
    scroller.scrollTop = scroller.scrollHeight - below;
  };
  const more = Object.assign(button(say("earlier"), showEarlier, "quiet earlier"), { hidden: true });

  const offered = h("div", "offered");
  const content = h("div", "column", intro, offered, more, posts, working);
  const scroller = h("div", { className: "scroller", tabIndex: 0, ariaLabel: say("room") }, content);
  const toEnd = follow(scroller, content);
  const search = finder(draw, (isOn) => {
    scroller.hidden = isOn;
  });
  const box = composer({
    name: "room",
    hint: "placeholder",
    label: "message",
    maxLength: MAX_MESSAGE_LENGTH,
    onSent: () => search.close().then(toEnd),
  });
  box.takeDrops(root);
  /** @param {string} bot */
  const mention = async (bot) => {
    const { input, draft } = box;
    input.setRangeText(`@${bot} `, input.selectionStart, input.selectionEnd, "end");
    draft.change({ text: input.value });
    input.focus();
  };

  const above = h("div", "finder column", search.input);
  const below = h("div", "composer column", box.element);
  root.append(above, scroller, search.element, below);
  // On a phone this would cover the room with a keyboard.
  if (matchMedia("(hover: hover)").matches) box.input.focus();

  return async (overview) => {
    const latest = /** @type {Posts} */ (await get("room"));
    // What was fetched before is of use only if no post lies between it and this page.
    const start = latest.earlier ?? 0;
    const isJoined = [...known.keys()].some((number) => number >= start);
    if (!isJoined) earlier = latest.earlier;
    for (const number of known.keys()) if (number >= start || !isJoined) known.delete(number);
    add(latest.items);

    below.hidden = overview.providers !== null;
    above.hidden = known.size === 0;
    introduce(intro, overview, known.size === 0);
    const { offer } = overview;
    const isOffered = offer && !overview.providers && sessionStorage.getItem("botfleet.declined") !== offer.path;
    show(offered, isOffered ? [offer] : [], projectForm);
    show(box.tools, overview.team, (bot) =>
      button(`@${bot}`, () => mention(bot), `chip ${lookOf(overview, bot).color}`),
    );
    const busy = [...new Set(overview.fleet.running_turns)].map((bot) => lookOf(overview, bot).title);
    working.textContent = busy.length ? say("typing", busy.join(", ")) : "";
  };
}

/** @param {HTMLElement} root @param {Overview} overview @param {boolean} isEmpty */
function introduce(root, { providers, bots, team }, isEmpty) {
  const parts = providers ? ["model"] : isEmpty ? ["team"] : [];
  show(root, parts, (part) => {
    if (part === "model") return modelForm(providers ?? []);
    const mates = team.flatMap((id) => bots.filter((bot) => bot.id === id));
    const cards = mates.map(({ look, description }) =>
      h("div", `card ${look.color}`, avatar(look), h("b", "", look.title), h("p", "", description)),
    );
    return h("div", "", nothing(say("welcome"), say("welcome_hint")), h("div", "roster", cards));
  });
}
