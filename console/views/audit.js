// The audit log, the newest first.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { loader, pager, rarely, searchBox } from "../lists.js";
import { lookOf, nothing, tag } from "../parts.js";
import { say } from "../words.js";

/** @import { Audited, Overview, Page, View } from "../types.d.ts" */

/** @param {Audited} line @param {Overview} overview */
function row({ time, chat, agent, tool, verdict, detail }, overview) {
  const [, word, person = ""] = verdict.match(/^(.*?)(?: by (\S+))?(?: \(.*)?$/) ?? [];
  const tone = word.startsWith("allow") ? "good" : word === "ask" ? "warning" : "bad";
  const call = h(
    "details",
    "",
    h("summary", "", h("b", "", tool), " ", h("code", "", detail.slice(0, 200))),
    h("pre", "", `${detail}\n\n${time} · ${chat} · ${verdict}`),
  );
  return h(
    "tr",
    "",
    h("td", "faint", time.slice(5, 19)),
    h("td", `who ${lookOf(overview, agent).color}`, agent),
    h("td", "call", call),
    h("td", "", tag(say(`verdict: ${word}`, person).replace(/^verdict: /, ""), tone)),
  );
}

/** @type {View} */
export function audit(root) {
  /** @type {Overview} */
  let overview;
  const [rows, count] = [h("tbody"), h("span", "faint")];
  const pages = pager(() => load());
  const search = searchBox("search_audit", () => {
    pages.page = 0;
    return load();
  });
  const heads = ["when", "who", "call", "verdict"].map((name) => h("th", "", say(name)));
  const table = h("table", "", h("thead", "", h("tr", "", heads)), rows);
  const log = h("div", { hidden: true }, h("div", "above", search, count, pages.element), h("div", "card", table));
  const empty = Object.assign(nothing(say("no_audit"), say("no_audit_hint")), { hidden: true });
  root.append(log, empty);

  /** @returns {Promise<Page<Audited>>} */
  const fetchPage = () => get("audit", { search: search.value, page: pages.page });
  const load = loader(fetchPage, (page) => {
    log.hidden = page.total === 0 && !search.value;
    empty.hidden = !log.hidden;
    count.textContent = say("found", page.total);
    pages.update(page);
    show(rows, page.items, (line) => row(line, overview));
  });
  const refresh = rarely(load);
  return (latest) => {
    overview = latest;
    return refresh();
  };
}
