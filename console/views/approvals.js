// What waits for a lead, from every chat.

import { get } from "../api.js";
import { code, h, show } from "../dom.js";
import { avatar, commands, lookOf, nothing, time } from "../parts.js";
import { say } from "../words.js";

/** @import { Approval, View } from "../types.d.ts" */

/** @type {View} */
export function approvals(root) {
  const list = h("div", "column list");
  root.append(list);
  return async (overview) => {
    const all = /** @type {Approval[]} */ (await get("approvals"));
    show(list, all.length ? all : [null], (approval) => {
      if (!approval) return nothing(say("no_approvals"), say("no_approvals_hint"));
      const look = lookOf(overview, approval.bot);
      const header = h(
        "header",
        "",
        avatar(look),
        h("b", "", look.title),
        h("span", "faint grows", approval.chat),
        approval.expires !== null && [h("span", "faint", say("expires")), time(approval.expires)],
      );
      return h(
        "article",
        `card ${look.color}`,
        header,
        h("p", "note", approval.question),
        code(approval.shown),
        commands(approval.buttons),
      );
    });
  };
}
