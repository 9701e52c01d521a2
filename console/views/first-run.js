// What a new home is asked for: a model, and a project.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { button } from "../parts.js";
import { say } from "../words.js";

/** @import { Child, Offer, Provider } from "../types.d.ts" */

const PROGRESS_INTERVAL_MS = 1000;

/** @param {string} label @param {HTMLElement} control */
function field(label, control) {
  return h("label", "field", h("span", "", say(label)), control);
}

/** @param {Child} content @param {string} label @param {() => Promise<unknown>} save @param {Child} [other] */
function form(content, label, save, other) {
  const [problem, submit] = [h("p", { className: "problem", role: "alert" }), h("button", "primary", say(label))];
  const element = h("form", "card ask", content, problem, h("div", "actions", submit, other));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    problem.textContent =
      (await save().then(
        () => location.reload(),
        (error) => error.message,
      )) ?? "";
    submit.ariaBusy = null;
  };
  return element;
}

/** @param {Provider[]} providers */
export function modelForm(providers) {
  const options = providers.map(({ name }) => h("option", { value: name }, name));
  const provider = h("select", "", options, h("option", { value: "" }, say("other_provider")));
  const [url, model] = [h("input", { type: "url", placeholder: "https://…/v1" }), h("input", { spellcheck: false })];
  const key = h("input", { type: "password", autocomplete: "off" });
  const address = field("base_url", url);
  const adapt = () => {
    const preset = providers.find(({ name }) => name === provider.value);
    [address.hidden, url.required, key.required] = [Boolean(preset), !preset, Boolean(preset?.needs_key)];
    [model.placeholder, model.required] = [preset?.model ?? "", !preset?.model];
  };
  provider.onchange = adapt;
  adapt();
  const content = [
    h("h2", "", say("choose_model")),
    h("p", "", say("choose_model_hint")),
    field("provider", provider),
    address,
    field("key", key),
    field("model", model),
  ];
  return form(content, "test_and_save", () =>
    post("model", {
      provider: provider.value,
      base_url: address.hidden ? "" : url.value,
      model: model.value,
      key: key.value,
    }),
  );
}

/** @param {string} value @param {string} placeholder */
function commandsBox(value, placeholder) {
  return h("textarea", { value, placeholder, rows: 2, spellcheck: false });
}

/** @param {Offer} offer */
export function projectForm(offer) {
  const setup = commandsBox(offer.setup, "npm install");
  const verify = commandsBox(offer.verify, "make test");
  const progress = h("pre", { role: "log", hidden: true });
  /** @param {boolean} run */
  const save = (run) => post("project", { setup: setup.value, verify: verify.value, run });
  const saveAnyway = button(say("save_anyway"), () => save(false).then(() => location.reload()));
  saveAnyway.hidden = true;

  const showProgress = async () => {
    const lines = /** @type {string[]} */ (await get("project").catch(() => []));
    progress.textContent = lines.join("\n");
    progress.hidden = lines.length === 0;
  };
  const tryAndSave = async () => {
    const timer = setInterval(showProgress, PROGRESS_INTERVAL_MS);
    try {
      await save(true);
    } catch (error) {
      saveAnyway.hidden = false;
      await showProgress();
      throw error;
    } finally {
      clearInterval(timer);
    }
  };
  const decline = async () => {
    sessionStorage.setItem("botfleet.declined", offer.path);
    element.hidden = true;
  };
  const content = [
    h("h2", "", say("offer", offer.path)),
    h("p", "", say("offer_hint")),
    field("setup_command", setup),
    field("verify_command", verify),
    progress,
  ];
  const element = form(content, "use_project", tryAndSave, [saveAnyway, button(say("not_now"), decline)]);
  return element;
}
