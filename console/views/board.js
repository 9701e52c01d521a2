// The board, as columns.

import { get } from "../api.js";
import { composer } from "../composer.js";
import { h, show } from "../dom.js";
import { loader, pager, searchBox } from "../lists.js";
import { avatar, compact, lookOf, stateOf, tag } from "../parts.js";
import { language, say } from "../words.js";

/** @import { Overview, Page, Task, View } from "../types.d.ts" */

const COLUMNS = ["backlog", "waiting", "running", "blocked", "finished"];
const MAX_REQUEST_LENGTH = 15_000;

/** It outlasts a visit to a task. @type {{ search: string, pages: Record<string, number> }} */
const place = { search: "", pages: {} };

/** @param {Task} task @param {Overview} overview */
function ticket(task, overview) {
  const look = task.worker ? lookOf(overview, task.worker) : null;
  const open = task.findings.filter((finding) => finding.open).length;
  const isUnderWay = ["running", "blocked"].includes(task.state);
  const facts = [
    task.project,
    task.tokens > 0 && say("tokens", compact(task.tokens)),
    open > 0 && say("open_findings", open),
  ];
  return h(
    "a",
    { className: `card ticket ${look?.color ?? "grey"}`, href: `#/board/${task.id}` },
    h("header", "", h("span", "faint", `#${task.id}`), task.state !== "backlog" && stateOf(task)),
    h("b", "", task.title),
    isUnderWay && h("div", "worker", avatar(look), say(task.stage)),
    task.pull_request && tag(say(`pull_request_${task.pull_request.state}`, task.pull_request.number)),
    task.troubles.map(({ kind, detail }) => tag(say(kind, detail ?? ""), "bad")),
    task.step && h("code", "step", task.step),
    h("span", "faint", facts.filter(Boolean).join(" · ")),
  );
}

/** @type {View} */
export function board(root) {
  /** @type {Overview} */
  let overview;
  const columns = COLUMNS.map((name) => ({
    name,
    count: h("span", "faint count"),
    list: h("div", "list"),
    pages: pager(() => load()),
  }));
  const search = searchBox("search_tasks", () => {
    for (const { pages } of columns) pages.page = 0;
    return load();
  });
  search.value = place.search;
  for (const { name, pages } of columns) pages.page = place.pages[name] ?? 0;
  /** @returns {Promise<Record<string, Page<Task>>>} */
  const fetchBoard = () => {
    place.search = search.value;
    place.pages = Object.fromEntries(columns.map(({ name, pages }) => [name, pages.page]));
    return get("tasks", { search: place.search, ...place.pages });
  };
  const load = loader(fetchBoard, (answer) => {
    for (const { name, count, list, pages } of columns) {
      count.textContent = answer[name].total.toLocaleString(language());
      pages.update(answer[name]);
      show(list, answer[name].items, (task) => ticket(task, overview));
    }
  });

  const request = composer({
    name: "task",
    hint: "new_task",
    label: "new_task",
    submit: "start",
    command: "/task",
    maxLength: MAX_REQUEST_LENGTH,
    // A search would hide the new task.
    onSent: () => {
      search.value = "";
      search.dispatchEvent(new Event("input"));
    },
  });
  request.takeDrops(root);
  const sections = columns.map(({ name, count, list, pages }) =>
    h("section", name, h("h2", "", say(name), count), pages.element, list),
  );
  root.append(h("div", "above", request.element, search), h("div", "columns", sections));
  return (latest) => {
    overview = latest;
    return load();
  };
}
