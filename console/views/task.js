// One task: where it is, its timeline with diffs and evidence, and its findings.

import { get, press } from "../api.js";
import { code, h, markdown, show, ticked } from "../dom.js";
import { avatar, button, commands, compact, complain, lookOf, stateOf, tag, time } from "../parts.js";
import { say } from "../words.js";
import { commandLine } from "./board.js";
import { flow } from "./flow.js";

/** @import { Check, Detail, Finding, Moment, Overview, Task, View } from "../types.d.ts" */

const ENDED = ["done", "unverified", "cancelled"];

/** @param {string} patch */
function files(patch) {
  return patch
    .split(/^diff --git /m)
    .slice(1)
    .map((file) => {
      const [header, ...lines] = file.trimEnd().split("\n");
      const shown = lines.slice(
        Math.max(
          lines.findIndex((line) => line.startsWith("@@")),
          0,
        ),
      );
      const kinds = /** @type {Record<string, string>} */ ({ "+": "added", "-": "removed", "@": "hunk" });
      const count = (/** @type {string} */ sign) => shown.filter((line) => line.startsWith(sign)).length;
      const name = h(
        "header",
        "",
        h("b", "", header.split(" b/").at(-1)),
        h("span", "plus", `+${count("+")}`),
        h("span", "minus", `−${count("-")}`),
      );
      return h(
        "div",
        "file",
        name,
        h(
          "pre",
          { tabIndex: 0 },
          shown.map((line) => h("span", kinds[line[0]], `${line}\n`)),
        ),
      );
    });
}

/** It is fetched when it is first opened. @param {string} id @param {string} commit */
function diff(id, commit) {
  const element = h(
    "details",
    "fold diff",
    h("summary", "", h("span", "grows", say("diff")), h("code", "", commit.slice(0, 10))),
  );
  element.ontoggle = async () => {
    if (!element.open || element.children.length > 1) return;
    try {
      const { patch, is_cut } = /** @type {{ patch: string, is_cut: boolean }} */ (
        await get(`tasks/${id}/diffs/${commit}`)
      );
      element.append(h("div", "", files(patch), is_cut && h("p", "faint", say("diff_cut"))));
    } catch (error) {
      complain(error);
    }
  };
  return element;
}

/** @param {Check} check */
function evidence({ command, commit, exit, millis, output }) {
  const outcome = tag(exit === null ? say("killed") : `exit ${exit}`, exit === 0 ? "good" : "bad");
  const summary = h(
    "summary",
    "",
    h("code", "grows", `$ ${command}`),
    h("span", "faint", `${commit.slice(0, 10)} · ${(millis / 1000).toFixed(1)} s`),
    outcome,
  );
  return h("details", { className: "fold", open: exit !== 0 }, summary, code(output || say("no_output")));
}

/** @param {Moment} moment @param {string} id @param {Overview} overview */
function entry({ at, kind, by, is_good, words, lists, checks, commit, labels, document, debate }, id, overview) {
  const look = by ? lookOf(overview, by) : null;
  const verdict =
    is_good !== null &&
    !["merged", "blocked"].includes(kind) &&
    tag(say(is_good ? "yes" : "no"), is_good ? "good" : "bad");
  const listed = lists.map(([label, items]) =>
    h(
      "div",
      "listed",
      h("h4", "", say(label)),
      h(
        "ul",
        "",
        items.map((item) => h("li", "", ticked(item))),
      ),
    ),
  );
  const header = h("header", "", h("b", "", say(kind)), verdict, h("span", "faint grows", look?.title), time(at));
  return h(
    "li",
    `moment ${kind} ${look?.color ?? "grey"}`,
    avatar(look),
    h(
      "div",
      "said",
      header,
      markdown(words),
      debate !== null && h("a", { href: `#/debates/${debate}` }, say("open_debate")),
      listed,
      document && h("details", "fold", h("summary", "", h("span", "grows", say("document"))), markdown(document)),
      labels.length > 0 &&
        h(
          "div",
          "labels",
          labels.map((label) => tag(label)),
        ),
      checks.map(evidence),
      commit && diff(id, commit),
    ),
  );
}

/** @param {Finding} finding */
function flaw({ id, severity, title, evidence, rebuttal, closed }) {
  const state = typeof closed === "object" ? (closed ? "dismissed" : "open") : closed;
  const tone = severity <= "P1" ? "bad" : severity === "P2" ? "warning" : "";
  const answers = [rebuttal, typeof closed === "object" && closed?.dismissed].map(
    (text) => text && h("blockquote", "", text),
  );
  return h(
    "div",
    "card finding",
    h(
      "header",
      "",
      tag(severity, tone),
      h("span", "faint grows", id),
      tag(say(state), state === "resolved" ? "good" : ""),
    ),
    h("b", "", title),
    h("p", "", ticked(evidence)),
    answers,
  );
}

/** @param {Pick<Task, "id" | "state" | "merged" | "paused" | "pull_request">} task */
function steering({ id, state, merged, paused, pull_request }) {
  const act = (/** @type {string} */ name, label = name) => ({ label: say(label), command: `/${name} ${id}` });
  if (merged)
    return h(
      "div",
      "actions",
      button(say("revert"), async () => confirm(say("revert_sure")) && press(`/revert ${id}`)),
    );
  if (ENDED.includes(state)) return h("div", "", commands(state === "cancelled" ? [act("retry")] : []));
  const line =
    state === "blocked"
      ? commandLine(`/unblock ${id}`, "answer_hint", "unblock", false)
      : commandLine(`/comment ${id}`, "add_hint", "add");
  const restart = state === "backlog" ? [act("retry", "start")] : state === "blocked" ? [act("retry")] : [];
  const others = commands([...(paused ? [act("continue", "unblock")] : []), ...restart, act("cancel")]);
  const merge = async () => confirm(say("merge_sure")) && press(`/merge ${id} ${pull_request?.head}`);
  if (others && state === "in_review") others.prepend(button(say("merge"), merge));
  return h("div", "", line, others);
}

/** @param {Pick<Detail, "task" | "stages">} detail */
function heading({ task, stages }) {
  const cost = task.cost > 0 && task.cost.toFixed(2);
  const facts = [
    task.workflow,
    task.project,
    task.merged?.slice(0, 10) ?? task.branch,
    say("tokens", compact(task.tokens)),
    cost,
  ];
  const { pull_request, reviews } = task;
  const link = pull_request?.url ?? (reviews?.match(/^https?:/) ? reviews : null);
  const linkText = pull_request ? say(`pull_request_${pull_request.state}`, pull_request.number) : link;
  const isUnderWay = !ENDED.includes(task.state) && task.state !== "backlog";
  return h(
    "div",
    "",
    h("h2", "", h("span", "faint", `#${task.id}`), task.title, stateOf(task)),
    h("p", "faint", facts.filter(Boolean).join(" · ")),
    link && h("p", "", h("a", { href: link, target: "_blank", rel: "noreferrer" }, linkText)),
    flow(stages, isUnderWay ? task.stage : null),
  );
}

/** @type {View} */
export function task(root, id) {
  const [head, timeline, request, steer, findings] = [
    h("div", "head"),
    h("ol", "timeline"),
    h("p", "request"),
    h("div"),
    h("div", "list"),
  ];
  const side = h("aside", "", h("h3", "", say("request")), request, steer, h("h3", "", say("findings")), findings);
  root.append(head, h("div", "split", h("section", "", h("h3", "", say("timeline")), timeline), side));
  return async (overview) => {
    const detail = /** @type {Detail} */ (await get(`tasks/${Number(id)}`));
    const { state, merged, paused, pull_request } = detail.task;
    request.textContent = detail.task.request;
    show(head, [{ task: detail.task, stages: detail.stages }], heading);
    show(timeline, detail.timeline, (moment) => entry(moment, id, overview));
    show(steer, [{ id: detail.task.id, state, merged, paused, pull_request }], steering);
    show(findings, detail.findings.length ? detail.findings : [null], (finding) =>
      finding ? flaw(finding) : h("p", "faint", say("no_findings")),
    );
  };
}
