// Spending on any days, by day, bot, model and task.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { loader, rarely } from "../lists.js";
import { button, compact, complain, lookOf } from "../parts.js";
import { language, say } from "../words.js";

/** @import { Breakdown, Child, Overview, Totals, View } from "../types.d.ts" */
/** @typedef {Exclude<keyof Breakdown, "total">} Group */

/** @type {Group[]} */
const GROUPS = ["bots", "models", "tasks", "days"];
const SPANS = [1, 7, 30];
const MAX_ROWS = 200;
const DAY = 86_400_000;

/** @param {string} label @param {string} value @param {number} used @param {number} budget @param {string} limit */
function figure(label, value, used, budget, limit) {
  return h(
    "div",
    "card figure",
    h("span", "faint", say(label)),
    h("b", "", value),
    h("progress", { value: used, max: budget, ariaLabel: say(label) }),
    h("span", "faint", say("of_budget", limit)),
  );
}

/** @param {Overview["fleet"]} fleet */
function figuresOf({ today, budget }) {
  return h(
    "div",
    "figures",
    figure("today_tokens", compact(today.tokens), today.tokens, budget.tokens, compact(budget.tokens)),
    figure("today_cost", today.cost.toFixed(2), today.cost, budget.cost, budget.cost.toFixed(2)),
  );
}

/** @param {Child} name @param {Totals} totals @param {number} most The tokens of the largest row. */
function row(name, { spent, input, cached, output, estimated }, most) {
  const number = (/** @type {number} */ value) => value.toLocaleString(language());
  const mark = estimated > 0 ? "≈ " : "";
  const cells = [mark + number(spent.tokens), mark + (spent.cost / 1e6).toFixed(4)];
  cells.push(...[input, cached, output, estimated].map(number));
  const share = most > 0 && h("progress", { value: spent.tokens, max: most, ariaHidden: "true" });
  return h(
    "tr",
    "",
    h("th", { scope: "row" }, name, share),
    cells.map((cell) => h("td", "", cell)),
  );
}

/** @param {Breakdown} breakdown @param {Group} group @param {(name: string) => Child} label */
function table(breakdown, group, label) {
  const entries = Object.entries(breakdown[group]);
  if (group === "days") entries.reverse();
  else entries.sort(([, a], [, b]) => b.spent.tokens - a.spent.tokens);
  const rest = group === "days" ? [] : entries.splice(MAX_ROWS).map(([, totals]) => totals);
  const most = Math.max(...entries.map(([, totals]) => totals.spent.tokens));

  const rows = entries.map(([name, totals]) => row(label(name), totals, most));
  if (rest.length > 0) rows.push(row(say("others"), rest.reduce(add), most));
  const heads = [`by_${group}`, "budget_tokens", "unit_cost", "input", "cached", "output", "estimated"];
  const head = heads.map((name) => h("th", { scope: "col" }, say(name)));
  return h(
    "table",
    "",
    h("thead", "", h("tr", "", head)),
    h("tbody", "", rows),
    h("tfoot", "", row(say("total"), breakdown.total, 0)),
  );
}

/** @param {Totals} a @param {Totals} b @returns {Totals} */
function add(a, b) {
  return {
    spent: { tokens: a.spent.tokens + b.spent.tokens, cost: a.spent.cost + b.spent.cost },
    input: a.input + b.input,
    cached: a.cached + b.cached,
    output: a.output + b.output,
    estimated: a.estimated + b.estimated,
  };
}

/** @type {View} */
export function spend(root) {
  /** @type {Overview} */
  let overview;
  /** @type {Group} */
  let group = "bots";
  const from = h("input", { type: "date", ariaLabel: say("from_day"), required: true });
  const to = h("input", { type: "date", ariaLabel: say("to_day"), required: true });
  const [figures, groups, result] = [h("div"), h("div", "switch"), h("div", { className: "scrolls", tabIndex: 0 })];

  /** @param {string} first @param {string} last */
  const choose = (first, last) => {
    [from.value, to.value] = [first, last];
    return load();
  };
  /** Up to today, by the fleet's calendar. @param {number} days */
  const chooseLast = (days) =>
    choose(new Date(Date.parse(overview.date) - (days - 1) * DAY).toISOString().slice(0, 10), overview.date);
  /** @param {Group} name */
  const groupBy = (name) => {
    group = name;
    return load();
  };
  /** @param {string} name @returns {Child} */
  const label = (name) => {
    if (group === "models") return name;
    if (group === "tasks") return name ? h("a", { href: `#/board/${name.slice(1)}` }, name) : say("outside_tasks");
    if (group === "bots") {
      return name.startsWith("debate/") ? say("debater", say(name.slice(7))) : lookOf(overview, name).title;
    }
    const showDay = () => {
      group = "bots";
      return choose(name, name);
    };
    return button(name, showDay, "quiet");
  };

  /** @returns {Promise<Breakdown>} */
  const fetchSpend = () => get("spend", { from: from.value || overview.date, to: to.value || overview.date });
  const load = loader(fetchSpend, (breakdown) => {
    const choices = GROUPS.map((name) => ({ name, ariaPressed: String(name === group) }));
    show(groups, choices, ({ name, ariaPressed }) =>
      Object.assign(
        button(say(`by_${name}`), () => groupBy(name)),
        { ariaPressed },
      ),
    );
    show(result, [[breakdown, group]], () => table(breakdown, group, label));
  });
  from.onchange = to.onchange = () => load().catch(complain);

  const spans = SPANS.map((days) => button(say(`last_${days}`), () => chooseLast(days), "quiet"));
  const header = h("header", "", groups, h("div", "days", from, "–", to), h("div", "", spans));
  root.append(figures, h("section", "card", header, result, h("p", "faint", say("spend_hint"))));

  const refresh = rarely(load);
  return (latest) => {
    const isFirst = !overview;
    overview = latest;
    show(figures, [[latest.fleet.today, latest.fleet.budget]], () => figuresOf(latest.fleet));
    return isFirst ? chooseLast(30) : refresh();
  };
}
