// The board, as columns.

import { get, press } from "../api.js";
import { h, show } from "../dom.js";
import { avatar, compact, complain, lookOf, stateOf, tag } from "../parts.js";
import { careful } from "../settling.js";
import { say } from "../words.js";

/** @import { Overview, Task, View } from "../types.d.ts" */

const COLUMNS = {
  backlog: ["backlog"],
  waiting: ["waiting", "ready"],
  running: ["running", "in_review"],
  blocked: ["blocked"],
  finished: ["done", "unverified", "cancelled"],
};

/** A line whose text goes after `command`. @param {string} command @param {string} hint @param {string} label @param {boolean} [required] */
export function commandLine(command, hint, label, required = true) {
  const input = h("input", { placeholder: say(hint), ariaLabel: say(hint), required });
  const submit = careful(h("button", "primary", say(label)));
  const form = h("form", "line", input, submit);
  form.onsubmit = async (event) => {
    event.preventDefault();
    // The text stays until it has arrived, so a second Enter would send it again.
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    await press(`${command} ${input.value}`).then(() => form.reset(), complain);
    submit.ariaBusy = null;
  };
  return form;
}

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
    isUnderWay &&
      h("div", "worker", avatar(look), say(task.stage), task.block && tag(task.block.why.replaceAll("_", " "), "bad")),
    task.pull_request && tag(say(`pull_request_${task.pull_request.state}`, task.pull_request.number)),
    task.troubles.map(({ kind, detail }) => tag(say(kind, detail ?? ""), "bad")),
    task.step && h("code", "step", task.step),
    h("span", "faint", facts.filter(Boolean).join(" · ")),
  );
}

/** @type {View} */
export function board(root) {
  const columns = Object.entries(COLUMNS).map(([name, states]) => ({
    name,
    states,
    count: h("span", "faint"),
    list: h("div", "list"),
  }));
  const sections = columns.map(({ name, count, list }) => h("section", name, h("h2", "", say(name), count), list));
  root.append(commandLine("/task", "new_task", "start"), h("div", "columns", sections));
  return async (overview) => {
    const tasks = /** @type {Task[]} */ (await get("tasks"));
    for (const { states, count, list } of columns) {
      const own = tasks.filter((task) => states.includes(task.state));
      count.textContent = String(own.length);
      show(list, own, (task) => ticket(task, overview));
    }
  };
}
