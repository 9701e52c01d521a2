// Spending by day, bot and model.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { button, compact, lookOf } from "../parts.js";
import { say } from "../words.js";

/** @import { Day, Overview, View } from "../types.d.ts" */
/** @typedef {{ group: "bots" | "models", unit: "tokens" | "cost" }} Choice */

const MODEL_COLORS = ["indigo", "turquoise", "orange", "carmine", "wathet", "yellow"];

/** @param {string} label @param {string} value @param {number} [used] @param {number} [budget] @param {string} [limit] */
function figure(label, value, used, budget, limit) {
  const meter = budget !== undefined && [
    h("progress", { value: used, max: budget, ariaLabel: say(label) }),
    h("span", "faint", say("of_budget", limit ?? "")),
  ];
  return h("div", "card figure", h("span", "faint", say(label)), h("b", "", value), meter);
}

/** The least round number that is not below `value`. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}

/** @param {Day[]} days Today first. @param {Choice} choice @param {Overview} overview */
function chart(days, { group, unit }, overview) {
  const format = (/** @type {number} */ value) => (unit === "cost" ? (value / 1e6).toFixed(2) : compact(value));
  const names = [...new Set(days.flatMap((day) => day[group].map((share) => share.name)))];
  const color = (/** @type {string} */ name) =>
    group === "bots" ? lookOf(overview, name).color : MODEL_COLORS[names.indexOf(name) % MODEL_COLORS.length];
  const top = ceiling(Math.max(...days.map((day) => day.spent[unit])) || (unit === "cost" ? 1e6 : 1000));
  const bars = days.toReversed().map((day, index) => {
    const pieces = day[group].map(({ name, spent }) => {
      const piece = h("i", color(name));
      piece.style.height = `${(100 * spent[unit]) / top}%`;
      return piece;
    });
    const title = [
      `${day.name}: ${format(day.spent[unit])}`,
      ...day[group].map(({ name, spent }) => `${name}: ${format(spent[unit])}`),
    ].join("\n");
    return h(
      "div",
      { className: "bar", title, role: "img", ariaLabel: title },
      pieces,
      index % 5 === 4 && h("span", "", day.name.slice(5)),
    );
  });
  const total = (/** @type {string} */ name) =>
    days.flatMap((day) => day[group]).reduce((sum, share) => sum + (share.name === name ? share.spent[unit] : 0), 0);
  const legend = names.map((name) =>
    h(
      "li",
      color(name),
      h("i"),
      group === "bots" ? lookOf(overview, name).title : name,
      h("b", "", format(total(name))),
    ),
  );
  const scale = h(
    "div",
    "scale",
    [top, top / 2, 0].map((value) => h("span", "", format(value))),
  );
  return h("div", "", h("div", "chart", scale, h("div", "bars", bars)), h("ul", "legend", legend));
}

/** @type {View} */
export function spend(root) {
  const [figures, plot] = [h("div"), h("div")];
  /** @type {Choice} */
  const choice = { group: "bots", unit: "tokens" };
  let redraw = () => {};
  /** @param {[string, Partial<Choice>][]} options */
  const switcher = (options) => {
    const buttons = options.map(([label, change], index) => {
      const element = button(say(label), async () => {
        Object.assign(choice, change);
        for (const other of buttons) other.ariaPressed = String(other === element);
        redraw();
      });
      element.ariaPressed = String(index === 0);
      return element;
    });
    return h("div", "switch", buttons);
  };
  const groups = switcher([
    ["by_bot", { group: "bots" }],
    ["by_model", { group: "models" }],
  ]);
  const units = switcher([
    ["unit_tokens", { unit: "tokens" }],
    ["unit_cost", { unit: "cost" }],
  ]);
  root.append(figures, h("section", "card", h("header", "", h("h2", "grows", say("last_days")), groups, units), plot));

  return async (overview) => {
    const days = /** @type {Day[]} */ (await get("spend"));
    const { today, budget } = overview.fleet;
    show(figures, [[today, budget, days[0].cached]], () =>
      h(
        "div",
        "figures",
        figure("today_tokens", compact(today.tokens), today.tokens, budget.tokens, compact(budget.tokens)),
        figure("today_cost", today.cost.toFixed(2), today.cost, budget.cost, budget.cost.toFixed(2)),
        figure("cached", compact(days[0].cached)),
      ),
    );
    redraw = () => show(plot, [[days, choice]], () => chart(days, choice, overview));
    redraw();
  };
}
