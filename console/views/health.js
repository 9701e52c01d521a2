// Each connection, model and forge, and the gateway itself.

import { signOut } from "../api.js";
import { h, show, ticked } from "../dom.js";
import { forgetDrafts } from "../drafts.js";
import { button, tag } from "../parts.js";
import { say } from "../words.js";
import { services } from "./services.js";
import { newProjectForm } from "./settings.js";

/** @import { Child, View } from "../types.d.ts" */

/** @param {string} name @param {Child} value @param {string | null} [detail] */
function row(name, value, detail) {
  return h("li", "", h("div", "grows", name, detail && h("p", "faint", detail)), value);
}

/** @type {View} */
export function health(root) {
  const [content, listed] = [h("div", "column"), h("div", "column")];
  const leave = async () => {
    await signOut();
    forgetDrafts();
    location.reload();
  };
  const addProject = h("details", "fold", h("summary", "", say("add_project")), newProjectForm());
  root.append(
    listed,
    content,
    h("div", "column", addProject),
    h("div", "column actions", button(say("sign_out"), leave)),
  );
  return async ({ fleet, servers, store, sandbox, projects }) => {
    const { accounts, gateways, version, running_turns, undelivered, store_problems } = fleet;
    const connections = [
      ...accounts.map(({ account, state, detail }) =>
        row(
          account,
          tag(say(state), ["connected", "standby"].includes(state) ? "good" : state === "refused" ? "bad" : "warning"),
          detail,
        ),
      ),
      ...servers.map(({ server, tools, problem }) =>
        row(
          `MCP ${server}`,
          problem ? tag(say("reconnecting"), "warning") : tag(`${say("tools")}: ${tools}`, "good"),
          problem,
        ),
      ),
    ];
    const peers = gateways.map(({ name, version, is_up, jobs }) =>
      row(name, is_up ? tag(`${say("jobs")}: ${jobs}`, "good") : tag(say("down"), "bad"), version),
    );
    const messages = undelivered.map(({ chat, since, reason, is_retried }) =>
      row(chat, is_retried ? tag(say("set_aside"), "warning") : tag(say("given_up"), "bad"), `${since} · ${reason}`),
    );
    const own = [
      row(say("store"), tag(store, store_problems.length ? "bad" : "good"), store_problems.join(" ")),
      row(
        say("sandbox"),
        tag(say(`sandbox_${sandbox}`).replace(/^sandbox_/, ""), ["none", "off"].includes(sandbox) ? "warning" : "good"),
      ),
      row(say("projects"), projects.join(", ") || "–"),
      row(say("turns"), running_turns.length),
      row(say("version"), version),
    ];
    show(content, [[accounts, gateways, servers, sandbox, projects, running_turns, undelivered, store_problems]], () =>
      h(
        "div",
        "",
        h("h3", "", say("connections")),
        h(
          "ul",
          "card rows",
          connections,
          accounts.length === 0 && h("li", "faint", h("span", "", ticked(say("no_accounts")))),
        ),
        messages.length > 0 && [h("h3", "", say("undelivered")), h("ul", "card rows", messages)],
        peers.length > 0 && [h("h3", "", say("gateways")), h("ul", "card rows", peers)],
        h("h3", "", say("gateway")),
        h("ul", "card rows", own),
      ),
    );
    if (!listed.firstChild) listed.append(await services());
  };
}
