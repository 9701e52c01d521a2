// Pieces that several views share.

import { press } from "./api.js";
import { code, h, ticked } from "./dom.js";
import { careful } from "./settling.js";
import { language, say } from "./words.js";

/** @import { Approval, Button, Child, Finding, Look, Overview, Task } from "./types.d.ts" */

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export function complain(error) {
  const toast = h("div", { className: "toast", role: "alert" }, messageOf(error));
  document.body.append(toast);
  setTimeout(() => toast.remove(), 6000);
}

/** @param {Child} label @param {() => Promise<unknown>} act @param {string} [className] */
export function button(label, act, className = "") {
  const element = h("button", { type: "button", className }, label);
  element.onclick = async () => {
    // Not `disabled`, which would take the keyboard's focus away.
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await act().catch(complain);
    element.ariaBusy = null;
  };
  return element;
}

/** @param {Button[]} all */
export function commands(all) {
  const draw = (/** @type {Button} */ { label, command }) => {
    const element = button(
      label,
      () => press(command),
      /^\/(approve \w+|proposal accept \d+|unblock \d+|continue \w+|continue)$/.test(command) ? "primary" : "",
    );
    element.title = command;
    return command === "/stop" ? element : careful(element);
  };
  return all.length > 0 && h("div", "actions", all.map(draw));
}

/** @param {Overview} overview @param {string} id A bot, or one of its sub-agents. @returns {Look} */
export function lookOf(overview, id) {
  return overview.bots.find((bot) => bot.id === id.split("/")[0])?.look ?? { title: id, emoji: "👤", color: "grey" };
}

/** @param {Look | null} look With none, it is the gateway's. */
export function avatar(look) {
  const face = look ? look.emoji : h("img", { src: "logo.svg", alt: "" });
  return h("span", { className: `avatar ${look?.color ?? "grey"}`, ariaHidden: "true" }, face);
}

/** @param {Child} text @param {string} [tone] */
export function tag(text, tone = "") {
  return h("span", `tag ${tone}`, text);
}

/** @param {Pick<Task, "state"> & Partial<Task>} task */
export function stateOf(task) {
  if (task.is_reverted) return tag(say("reverted"), "warning");
  if (task.paused) return tag(say("paused"), "warning");
  if (task.asking) return tag(say("needs_you"), "warning");
  const tones = /** @type {Record<string, string>} */ ({
    done: "good",
    blocked: "bad",
    running: "busy",
    in_review: "warning",
    unverified: "warning",
  });
  return tag(say(task.state), tones[task.state]);
}

/** @param {string} title @param {string} hint */
export function nothing(title, hint) {
  return h("div", "nothing", h("h2", "", title), h("p", "", hint));
}

/** @param {number} millis */
export function time(millis) {
  const at = new Date(millis);
  const isToday = at.toDateString() === new Date().toDateString();
  const day = /** @type {const} */ ({ month: "short", day: "numeric" });
  return h(
    "time",
    { dateTime: at.toISOString() },
    at.toLocaleString(language(), { ...(isToday ? {} : day), hour: "2-digit", minute: "2-digit", hour12: false }),
  );
}

/** @param {number} count */
export function compact(count) {
  return count.toLocaleString(language(), { notation: "compact", maximumFractionDigits: 1 });
}

/** @param {Finding} flaw */
export function finding({ id, severity, title, evidence, rebuttal, closed }) {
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

/** @param {Approval} request @param {Overview} overview */
export function approval({ bot, chat, expires, question, shown, buttons }, overview) {
  const look = lookOf(overview, bot);
  const deadline = expires !== null && [` · ${say("expires")} `, time(expires)];
  const asker = h("div", "grows", h("b", "", look.title), h("p", "faint", chat, deadline));
  const parts = [h("p", "note", question), shown && code(shown), commands(buttons)];
  return h("article", `card asked ${look.color}`, h("header", "", avatar(look), asker), parts);
}

/** A button that asks before it acts. @param {string} label @param {string} question @param {string} command */
export function asking(label, question, command) {
  return button(say(label), async () => confirm(question) && press(command));
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", "field", h("span", "", say(label)), control);
}

/**
 * A form that is sent once, and shows what went wrong.
 * @param {Child} content @param {string} label @param {() => Promise<unknown>} save @param {Child} [other] Further buttons.
 */
export function form(content, label, save, other) {
  const [problem, submit] = [h("p", { className: "problem", role: "alert" }), h("button", "primary", say(label))];
  const element = h("form", "card ask", content, problem, h("div", "actions", submit, other));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    problem.textContent = await save().then(() => "", messageOf);
    submit.ariaBusy = null;
  };
  return element;
}
