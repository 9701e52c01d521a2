// The debates, and one of them: its verdict, what code counted, and its sides next to each other.

import { get } from "../api.js";
import { composer } from "../composer.js";
import { h, markdown, show } from "../dom.js";
import { loader, pager } from "../lists.js";
import { commands, compact, lookOf, nothing, tag, time } from "../parts.js";
import { say } from "../words.js";

/** @import { Debate, DebateDetail, DebateSide, Overview, Page, Risk, View } from "../types.d.ts" */

/** @type {Record<string, string>} */
const TONES = { decided: "good", running: "busy", paused: "warning", no_verdict: "bad" };
const SCALE = [1, 2, 3, 4, 5];
/** The scores from which a cell is coloured. */
const [MEDIUM, HIGH] = [6, 15];

/** @param {Debate} debate */
function headline({ number, title, mode, state }) {
  return h(
    "header",
    "",
    h("span", "faint", number),
    h("b", "grows", title),
    tag(say(mode)),
    tag(say(state), TONES[state]),
  );
}

/** @param {Debate | null} debate */
function entry(debate) {
  if (!debate) return nothing(say("no_debates"), say("no_debates_hint"));
  return h(
    "a",
    { className: "card ticket", href: `#/debates/${debate.number}` },
    headline(debate),
    debate.decision && h("p", "", debate.decision),
    time(debate.at),
  );
}

/** @param {Omit<DebateDetail, "sides" | "tally">} detail */
function outcome({ debate, question, ending, models, spent }) {
  const { number, state, task, title } = debate;
  const facts = [...models, say("tokens", compact(spent.tokens))];
  if (spent.cost > 0) facts.push(`${say("unit_cost")} ${(spent.cost / 1e6).toFixed(4)}`);
  const buttons = [];
  if (!task && state === "decided") buttons.push({ label: say("make_task"), command: `/debate task ${number}` });
  if (!task && ["stopped", "no_verdict"].includes(state)) {
    buttons.push({ label: say("unblock"), command: `/debate retry ${number}` });
  }
  return h(
    "section",
    "card outcome",
    headline(debate),
    question !== title && h("p", "note faint", question),
    markdown(ending),
    h("p", "faint", facts.join(" · ")),
    task && h("a", { href: `#/board/${task}` }, `${say("open_task")} #${task}`),
    commands(buttons),
  );
}

/** @param {Risk[]} risks The worst first. */
function matrix(risks) {
  const pin = (/** @type {Risk} */ risk) =>
    h("span", { className: `pin ${risk.is_high ? "bad" : ""}`, title: risk.title }, risks.indexOf(risk) + 1);
  /** @param {number} severity @param {number} likelihood */
  const cell = (severity, likelihood) =>
    h(
      "td",
      severity * likelihood >= HIGH ? "bad" : severity * likelihood >= MEDIUM ? "warning" : "good",
      risks.filter((risk) => risk.severity === severity && risk.likelihood === likelihood).map(pin),
    );
  const rows = SCALE.toReversed().map((severity) =>
    h(
      "tr",
      "",
      h("th", { scope: "row" }, severity),
      SCALE.map((likelihood) => cell(severity, likelihood)),
    ),
  );
  const axis = h(
    "tr",
    "",
    h("td"),
    SCALE.map((likelihood) => h("th", { scope: "col" }, likelihood)),
  );
  const line = (/** @type {Risk} */ risk) =>
    h(
      "li",
      "",
      pin(risk),
      h("div", "grows", h("b", "", risk.title), h("p", "faint", `${risk.by} · ${risk.mitigation}`)),
      !risk.reversible && tag(say("irreversible"), "warning"),
      tag(risk.score, risk.is_high ? "bad" : ""),
    );
  return h(
    "section",
    "card risks",
    h("table", "matrix", h("caption", "faint", say("matrix_axes")), rows, axis),
    h("ol", "", risks.map(line)),
  );
}

/** @param {DebateSide} side @param {Overview} overview */
function column({ title, bot, statements }, overview) {
  const said = statements.map(({ form, confidence, words, absence }) =>
    h(
      "div",
      "statement",
      h(
        "header",
        "",
        h("h4", "grows", say(`form_${form}`)),
        confidence === null ? tag(say("absent"), "bad") : tag(`${Math.round(confidence * 100)}%`),
      ),
      absence ? h("p", "faint", absence) : markdown(words),
    ),
  );
  return h(
    "article",
    `card side ${bot ? lookOf(overview, bot).color : "indigo"}`,
    h("h3", "", title),
    said.length > 0 ? said : h("p", "faint", say("not_heard")),
  );
}

/** @type {View} */
export function debates(root, number) {
  const list = h("div", "list");
  if (!number) {
    const maxLength = Number.POSITIVE_INFINITY;
    const question = composer({
      name: "debate",
      hint: "new_debate",
      label: "new_debate",
      submit: "start",
      command: "/debate",
      maxLength,
      takesFiles: false,
    });
    const pages = pager(() => load());
    /** @returns {Promise<Page<Debate>>} */
    const fetchPage = () => get("debates", { page: pages.page });
    const load = loader(fetchPage, (page) => {
      pages.update(page);
      show(list, page.total > 0 ? page.items : [null], entry);
    });
    root.append(h("div", "above", question.element), pages.element, list);
    return load;
  }
  const [counted, columns] = [h("div"), h("div", "sides")];
  root.append(list, counted, columns);
  return async (overview) => {
    const { sides, tally, ...detail } = /** @type {DebateDetail} */ (await get(`debates/${number}`));
    show(list, [detail], outcome);
    show(counted, tally.kind === "risks" && tally.of.length > 0 ? [tally.of] : [], matrix);
    show(columns, sides, (side) => column(side, overview));
  };
}
