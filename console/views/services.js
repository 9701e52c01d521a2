// The models and forges, each with a test, and a model with the form that changes it.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { button, messageOf, tag } from "../parts.js";
import { say } from "../words.js";
import { modelForm } from "./settings.js";

/** @import { Child, Services } from "../types.d.ts" */

/** @param {string} route @param {string} title @param {string} address @param {Child} [change] */
function service(route, title, address, change) {
  const [state, detail] = [h("span", "", tag(say("not_tested"))), h("p", { className: "problem", role: "status" })];
  const test = button(say("test"), async () => {
    try {
      const account = await post(`${route}/test`, {});
      state.replaceChildren(tag(account ? say("signed_in_as", account) : say("answers"), "good"));
      detail.textContent = "";
    } catch (error) {
      state.replaceChildren(tag(say("no"), "bad"));
      detail.textContent = messageOf(error);
    }
  });
  const element = h("li", "service", h("div", "grows", title, h("p", "faint", address), detail), state, test, change);
  return { element, test };
}

export async function services() {
  const { models, forges, providers } = /** @type {Services} */ (await get("services"));
  const modelRows = models.map((model) => {
    const change = h("details", "fold", h("summary", "", say("change_model")), modelForm(providers, model));
    return service(`models/${encodeURIComponent(model.name)}`, `${model.name} · ${model.model}`, model.address, change);
  });
  const forgeRows = forges.map(({ name, address }) => service(`forges/${encodeURIComponent(name)}`, name, address));
  // A model's test costs tokens, so it waits for a press.
  for (const { test } of forgeRows) test.click();

  /** @param {string} title @param {{ element: Element }[]} rows */
  const section = (title, rows) =>
    rows.length > 0 && [
      h("h3", "", say(title)),
      h(
        "ul",
        "card rows",
        rows.map(({ element }) => element),
      ),
    ];
  return h("div", "", section("models", modelRows), section("forges", forgeRows));
}
