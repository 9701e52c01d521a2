// Every routine, with its next run and how its last ones went. Times are on the fleet's clock, not the browser's.

import { get, press } from "../api.js";
import { code, h, show, ticked } from "../dom.js";
import { forgetDrafts, kept } from "../drafts.js";
import { avatar, button, field, form, lookOf, tag } from "../parts.js";
import { careful } from "../settling.js";
import { say } from "../words.js";

/** @import { Child, Overview, Routine, View } from "../types.d.ts" */

/** @type {Record<string, string>} */
const TONES = { spoke: "good", running: "busy", failed: "bad", missed: "warning", postponed: "warning" };

/** Each run draws its card anew, which must not close what someone is reading. @type {Set<number>} */
const unfolded = new Set();

/** @param {Routine} routine */
function stateOf({ bot, next, pause, astray }) {
  if (!bot) return tag(say("unreadable"), "bad");
  if (pause === "failing") return tag(say("routine_failing"), "bad");
  if (pause) return pause === "off" ? tag(say("routine_off")) : tag(say("paused"), "warning");
  if (astray) return tag(say(astray), "bad");
  return next ? tag(say("routine_on"), "good") : tag(say("finished"));
}

/** @param {Routine["runs"][0]} run */
function outcomeOf({ outcome, times }) {
  return tag(say(`run_${outcome}`) + (times > 1 ? ` ×${times}` : ""), TONES[outcome]);
}

/** @param {Routine} routine */
function actions({ id, bot, next, pause, origin }) {
  const order = (/** @type {string} */ verb) => () => press(`/routine ${verb} ${id}`);
  const remove = async () => confirm(say("remove_sure")) && order("remove")();
  return h(
    "div",
    "actions",
    pause && careful(button(say(pause === "off" ? "switch_on" : "resume"), order("resume"), "primary")),
    next && careful(button(say("pause"), order("pause"))),
    bot && careful(button(say("run_now"), order("run"))),
    origin === "chat" && button(say("remove"), remove, "quiet"),
  );
}

/** @param {Overview} overview @param {Routine} routine */
function card(overview, routine) {
  const { id, bot, title, schedule, next, room, astray, origin, prompt, runs } = routine;
  const look = lookOf(overview, bot ?? "");
  const heading = h(
    "div",
    "grows",
    h("h4", "", `${id}. ${title}`),
    bot && h("p", "faint", `[bot:${bot}] · ${say(`from_${origin}`)}`),
  );
  /** @param {string} name @param {Child} value */
  const fact = (name, value) => h("div", "", h("dt", "faint", say(name)), h("dd", "", value));
  const past = runs.map((run) => h("li", "", h("span", "faint", run.at), outcomeOf(run)));
  const fold = h(
    "details",
    { className: "fold", open: unfolded.has(id) },
    h("summary", "", say("prompt_and_runs")),
    code(prompt),
    past.length > 0 && h("ul", "", past),
  );
  fold.ontoggle = () => (fold.open ? unfolded.add(id) : unfolded.delete(id));
  return h(
    "article",
    `card ${look.color}`,
    h("header", "", avatar(look), heading, stateOf(routine)),
    bot && [
      h(
        "dl",
        "",
        fact("schedule", h("code", "", schedule)),
        fact("next_run", next ?? "–"),
        fact("reports_to", astray ? say(astray) : (room ?? say("direct_chat"))),
        fact("last_run", runs.length ? outcomeOf(runs[0]) : "–"),
      ),
      fold,
    ],
    actions(routine),
  );
}

/** @param {Overview} overview */
function newRoutineForm(overview) {
  const bot = h(
    "select",
    "",
    overview.team.map((id) => h("option", { value: id }, lookOf(overview, id).title)),
  );
  const schedule = kept(
    "routine.schedule",
    h("input", { placeholder: say("schedule_example"), required: true, pattern: "[^\\|]+" }),
  );
  const prompt = kept("routine.prompt", h("textarea", { rows: 3, required: true }));
  const fields = [field("who", bot), field("schedule", schedule), field("what_to_do", prompt)];
  const element = h("details", { className: "fold", open: Boolean(schedule.value || prompt.value) });
  const save = async () => {
    await press(`/routine add @${bot.value} ${schedule.value} | ${prompt.value}`);
    forgetDrafts("routine.");
    element.replaceWith(newRoutineForm(overview));
  };
  element.append(h("summary", "", say("add_routine")), form(fields, "save", save));
  return element;
}

/** @type {View} */
export function routines(root) {
  const [hint, list] = [h("p", "column faint"), h("div", "column list")];
  const adding = h("div", "column");
  root.append(hint, list, adding);
  return async (overview) => {
    if (!adding.firstChild) adding.append(newRoutineForm(overview));
    const { routines, zone } = /** @type {{ routines: Routine[], zone: string }} */ (await get("routines"));
    show(hint, [zone], () => h("span", "", ticked(say("routines_hint", zone))));
    show(list, routines, (routine) => card(overview, routine));
  };
}
