// One task: what it needs and what it has made, and then its timeline with the evidence.

import { get } from "../api.js";
import { composer } from "../composer.js";
import { code, h, markdown, show, ticked } from "../dom.js";
import { file } from "../files.js";
import { approval, asking, avatar, button, commands, compact, finding, lookOf, stateOf, tag, time } from "../parts.js";
import { careful } from "../settling.js";
import { say } from "../words.js";
import { flow } from "./flow.js";

/** @import { Check, Detail, Moment, Overview, Task, View } from "../types.d.ts" */

const ENDED = ["done", "unverified", "cancelled"];
const MAX_COMMENT_LENGTH = 3500;

/** @param {Check} check */
function evidence({ command, commit, exit, millis, output }) {
  const outcome = tag(exit === null ? say("killed") : say("exit", exit), exit === 0 ? "good" : "bad");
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
function entry({ at, kind, by, is_good, words, lists, flags, checks, commit, labels, document, debate }, id, overview) {
  const look = by ? lookOf(overview, by) : null;
  const verdict =
    is_good !== null &&
    !["merged", "blocked"].includes(kind) &&
    tag(say(is_good ? "yes" : "no"), is_good ? "good" : "bad");
  const flagged = Map.groupBy(flags, (flag) => flag.kind);
  const places = new Map([...flagged].map(([label, found]) => [label, found.map((flag) => flag.place)]));
  const listed = [...lists, ...places].map(([label, items]) =>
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
      commit &&
        h(
          "a",
          { className: "diff", href: `#/board/${id}/changes/${commit}` },
          say("diff"),
          " ",
          h("code", "", commit.slice(0, 10)),
        ),
    ),
  );
}

/** @param {Pick<Task, "id" | "state" | "merged" | "paused" | "pull_request" | "is_reverted">} task */
function actions({ id, state, merged, paused, pull_request, is_reverted }) {
  const act = (/** @type {string} */ name, label = name) => ({ label: say(label), command: `/${name} ${id}` });
  const buttons = [];
  if (paused && !ENDED.includes(state)) buttons.push(act("continue", "unblock"));
  if (state === "backlog") buttons.push(act("retry", "start"));
  if (["blocked", "cancelled"].includes(state)) buttons.push(act("retry"));
  return h(
    "div",
    "actions",
    commands(buttons),
    state === "in_review" && asking("merge", say("merge_sure"), `/merge ${id} ${pull_request?.head}`),
    merged && !is_reverted && asking("revert", say("revert_sure"), `/revert ${id}`),
    !ENDED.includes(state) && asking("cancel_task", say("cancel_sure", id), `/cancel ${id}`),
  );
}

/** @param {Pick<Task, "id" | "title" | "state" | "workflow" | "project" | "tokens" | "cost">} task @param {boolean} hasChange */
function heading(task, hasChange) {
  const cost = task.cost > 0 && `${say("unit_cost")} ${task.cost.toFixed(2)}`;
  const review = h("a", { href: `#/board/${task.id}/changes` }, say("review_change"));
  const facts = [task.workflow, task.project, say("tokens", compact(task.tokens)), cost];
  return h(
    "div",
    "",
    h("h2", "", h("span", "faint", `#${task.id}`), task.title, stateOf(task)),
    h("p", "faint", facts.filter(Boolean).join(" · "), hasChange && [" · ", review]),
  );
}

/** Why it does not go on by itself, if it does not. @param {Detail} detail @returns {string[][]} */
function obstacles({ task, block, merge_refusal }) {
  const found = task.troubles.map(({ kind, detail }) => [say(kind, detail ?? ""), ""]);
  if (ENDED.includes(task.state)) return found;
  if (task.block) found.push([block ?? "", task.block.detail]);
  if (merge_refusal) found.push([merge_refusal, ""]);
  if (task.paused) found.push([say(`paused_${task.paused}`), ""]);
  return found;
}

/** @param {Pick<Task, "id" | "pull_request" | "reviews" | "merged" | "branch" | "base"> & Pick<Detail, "proof" | "files">} made */
function results({ id, pull_request, reviews, merged, branch, base, proof, files }) {
  const link = pull_request?.url ?? (reviews?.match(/^https?:/) ? reviews : null);
  const linkText = pull_request ? say(`pull_request_${pull_request.state}`, pull_request.number) : link;
  const where = merged ? say("merged_as", base ?? "", merged.slice(0, 10)) : branch && say("on_branch", branch);
  const downloads = files.map((name, position) => file(`tasks/${id}/files/${position}`, name));
  return h(
    "section",
    "card made",
    where && h("p", "", ticked(where)),
    proof.trim() && h("p", "note faint", proof.trim()),
    link && h("div", "actions", h("a", { href: link, target: "_blank", rel: "noreferrer" }, linkText)),
    downloads.length > 0 && h("div", "actions", downloads),
  );
}

/** @param {Detail["related"][number]} other */
function relative({ relation, id, title, state }) {
  return h(
    "a",
    { className: "card relative", href: `#/board/${id}` },
    h("span", "faint", say(relation)),
    h("span", "grows", `#${id} ${title}`),
    stateOf({ state }),
  );
}

/** @type {View} */
export function task(root, id) {
  const [head, diagram, buttons, made] = [h("div", "head"), h("div"), h("div"), h("div")];
  const [blocks, approvals, related, findings] = [1, 2, 3, 4].map(() => h("div", "list"));
  const [timeline, request, uploads] = [h("ol", "timeline"), h("p", "request"), h("div", "actions")];

  // Enter always adds to the order. Only a button of its own lets a blocked task go on.
  const comment = composer({
    name: `task.${id}`,
    hint: "add_hint",
    label: "add_hint",
    submit: "add",
    command: `/comment ${id}`,
    maxLength: MAX_COMMENT_LENGTH,
  });
  comment.takeDrops(root);
  const goOn = () => careful(button(say("answer_and_go_on"), () => comment.send(`/unblock ${id}`), "primary"));

  const needs = h("div", "needs", blocks, approvals, related, comment.element, buttons);
  const side = h("aside", "", h("h3", "", say("request")), request, uploads, h("h3", "", say("findings")), findings);
  const history = h("section", "", h("h3", "", say("timeline")), timeline);
  root.append(head, diagram, h("div", "standing", needs, made), h("div", "split", history, side));

  return async (overview) => {
    const detail = /** @type {Detail} */ (await get(`tasks/${Number(id)}`));
    const { task, stages, proof, files, has_change } = detail;
    const { state, merged, paused, pull_request, is_reverted, reviews, branch, base } = task;
    const hasEnded = ENDED.includes(state);

    request.textContent = task.request;
    show(uploads, detail.uploads, ({ key, name }) => file(`files/${key}`, name));
    show(head, [[task, has_change]], () => heading(task, has_change));
    const current = hasEnded || state === "backlog" ? null : task.stage;
    show(diagram, [[stages, current]], () => flow(stages, current));
    show(blocks, obstacles(detail), ([reason, more]) =>
      h("div", "card obstacle", h("p", "", reason), more && code(more)),
    );
    show(approvals, detail.approvals, (one) => approval(one, overview));
    show(related, detail.related, relative);

    // What was typed stays in sight, even if the task has ended meanwhile.
    const { text, files: attached } = comment.draft;
    comment.element.hidden = hasEnded && !text && attached.length === 0;
    show(comment.tools, state === "blocked" ? [state] : [], goOn);
    show(buttons, [{ id: task.id, state, merged, paused, pull_request, is_reverted }], actions);

    show(made, [{ id: task.id, pull_request, reviews, merged, branch, base, proof, files }], results);
    show(timeline, detail.timeline, (moment) => entry(moment, id, overview));
    show(findings, detail.findings.length ? detail.findings : [null], (flaw) =>
      flaw ? finding(flaw) : h("p", "faint", say("no_findings")),
    );
  };
}
