// What waits for a lead, from every chat.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { approval, nothing } from "../parts.js";
import { say } from "../words.js";

/** @import { Approval, View } from "../types.d.ts" */

/** @type {View} */
export function approvals(root) {
  const list = h("div", "column list");
  root.append(list);
  return async (overview) => {
    const all = /** @type {Approval[]} */ (await get("approvals"));
    show(list, all.length ? all : [null], (request) =>
      request ? approval(request, overview) : nothing(say("no_approvals"), say("no_approvals_hint")),
    );
  };
}
