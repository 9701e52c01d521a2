// Pieces that several views share.

import { press } from "./api.js";
import { h } from "./dom.js";
import { careful } from "./settling.js";
import { language, say } from "./words.js";

/** @import { Button, Child, Look, Overview, Task } from "./types.d.ts" */

/** @param {unknown} error */
export function complain(error) {
  const toast = h("div", { className: "toast", role: "alert" }, error instanceof Error ? error.message : String(error));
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

/** @param {Task} task */
export function stateOf(task) {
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
