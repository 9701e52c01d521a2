// The audit log, the newest first.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { lookOf, nothing, tag } from "../parts.js";
import { say } from "../words.js";

/** @import { Audited, View } from "../types.d.ts" */

/** @type {View} */
export function audit(root) {
  const [filter, rows] = [
    h("input", { type: "search", placeholder: say("filter"), ariaLabel: say("filter") }),
    h("tbody"),
  ];
  const heads = h(
    "thead",
    "",
    h(
      "tr",
      "",
      ["when", "who", "call", "verdict"].map((name) => h("th", "", say(name))),
    ),
  );
  const [log, empty] = [
    h("div", { hidden: true }, filter, h("div", "card", h("table", "", heads, rows))),
    nothing(say("no_audit"), say("no_audit_hint")),
  ];
  empty.hidden = true;
  root.append(log, empty);
  return async (overview) => {
    const all = /** @type {Audited[]} */ (await get("audit"));
    const row = (/** @type {Audited} */ { time, chat, agent, tool, verdict, detail }) => {
      const [word, reason] = verdict.split(/ \((.*)\)$/);
      const tone = word.startsWith("allow") ? "good" : word === "ask" ? "warning" : "bad";
      const call = h(
        "details",
        "",
        h("summary", "", h("b", "", tool), " ", h("code", "", detail.slice(0, 200))),
        h("pre", "", `${detail}\n\n${chat} · ${reason ?? word}`),
      );
      return h(
        "tr",
        "",
        h("td", "faint", time.slice(5, 19)),
        h("td", `who ${lookOf(overview, agent).color}`, agent),
        h("td", "call", call),
        h("td", "", tag(word, tone)),
      );
    };
    const draw = () =>
      show(
        rows,
        all.filter((line) => Object.values(line).join(" ").toLowerCase().includes(filter.value.toLowerCase())),
        row,
      );
    [log.hidden, empty.hidden, filter.oninput] = [all.length === 0, all.length > 0, draw];
    draw();
  };
}
