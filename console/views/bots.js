// Each bot's chats, as its model gets them.

import { get } from "../api.js";
import { code, h, show } from "../dom.js";
import { loader, pager, searchBox } from "../lists.js";
import { avatar, nothing, tag, time } from "../parts.js";
import { say } from "../words.js";

/** @import { Bot, Chat, History, Overview, Page, View } from "../types.d.ts" */

/** @param {string} conversation */
function named(conversation) {
  const [, task, context] = conversation.match(/^task-(\d+)-\w+-(\d+)$/) ?? [];
  return task ? say("task_chat", task, context) : conversation;
}

/** @param {{ bot: Bot, chats: Chat[] }} entry @param {string} current */
function sheet({ bot, chats }, current) {
  const link = (/** @type {Chat} */ chat) => {
    const name = encodeURIComponent(chat.name);
    return h(
      "a",
      { href: `#/bots/${name}`, ariaCurrent: name === current ? "true" : null },
      h("span", "grows", named(chat.conversation)),
      time(chat.at),
    );
  };
  const header = h("header", "", avatar(bot.look), h("b", "grows", bot.look.title), bot.model && tag(bot.model));
  return h(
    "section",
    `card ${bot.look.color}`,
    header,
    h("p", "faint", bot.description),
    chats.length ? h("div", "chats", chats.map(link)) : h("p", "faint", say("no_chats")),
  );
}

/** @param {History["prompt"] | History["messages"][number]} part */
function told(part) {
  if (!part) return nothing(say("choose_chat"), say("choose_chat_hint"));
  if ("system" in part) {
    const system = h(
      "details",
      "fold",
      h("summary", "", h("b", "grows", say("system")), tag(part.model)),
      code(part.system),
    );
    return h(
      "div",
      "",
      system,
      h(
        "details",
        "fold",
        h("summary", "", h("b", "grows", say("tools")), tag(part.tools.length)),
        code(JSON.stringify(part.tools, null, 2)),
      ),
    );
  }
  const texts = [part.text, ...(part.calls ?? []), part.images ? say("images", part.images) : ""].filter(Boolean);
  return h("div", `told ${part.role}`, h("h4", "", say(part.role)), texts.map(code));
}

/** @type {View} */
export function bots(root, name) {
  /** @type {Overview} */
  let overview;
  const [roster, history] = [h("div", "list"), h("div", name ? "list history" : "list")];
  const pages = pager(() => load());
  const search = searchBox("search_chats", () => {
    pages.page = 0;
    return load();
  });
  /** @returns {Promise<Page<Chat>>} */
  const fetchPage = () => get("chats", { search: search.value.replace(/#(\d+)/, "task-$1-"), page: pages.page });
  const load = loader(fetchPage, (page) => {
    const seat = (/** @type {Bot} */ bot) => overview.team.indexOf(bot.id) + 1 || overview.bots.length + 1;
    const entries = overview.bots
      .toSorted((a, b) => seat(a) - seat(b))
      .map((bot) => ({ bot, chats: page.items.filter((chat) => chat.bot === bot.id) }));
    pages.update(page);
    show(roster, entries, (entry) => sheet(entry, name));
  });
  root.append(h("div", "list", search, pages.element, roster), history);

  return async (latest) => {
    overview = latest;
    await load();
    const chosen = name ? /** @type {History} */ (await get(`chats/${name}`)) : null;
    show(history, chosen?.prompt ? [chosen.prompt, ...chosen.messages] : [null], told);
  };
}
