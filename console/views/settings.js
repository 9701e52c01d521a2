// The forms that choose a model and add a project, in a new home and later.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { forgetDrafts, kept } from "../drafts.js";
import { button, field, form } from "../parts.js";
import { say } from "../words.js";

/** @import { ModelSettings, Offer, Provider } from "../types.d.ts" */

const PROGRESS_INTERVAL_MS = 1000;

/** @param {Provider[]} providers @param {ModelSettings} [current] A new home has none. */
export function modelForm(providers, current) {
  const options = providers.map(({ name }) => h("option", { value: name }, name));
  const provider = h("select", "", options, h("option", { value: "" }, say("other_provider")));
  const url = h("input", { placeholder: "https://…/v1", inputMode: "url", spellcheck: false });
  const model = h("input", { spellcheck: false });
  const key = h("input", { type: "password", autocomplete: "off" });
  if (current && (current.provider || current.base_url)) {
    [provider.value, url.value, model.value] = [current.provider, current.base_url, current.model];
  }

  const address = field("base_url", url);
  const adapt = () => {
    const preset = providers.find(({ name }) => name === provider.value);
    const isSame = provider.value === current?.provider && url.value === current.base_url;
    address.hidden = Boolean(preset) && !url.value;
    url.required = !preset;
    [key.required, key.placeholder] = [Boolean(preset?.needs_key) && !isSame, isSame ? say("key_stays") : ""];
    [model.placeholder, model.required] = [preset?.model ?? "", !preset?.model];
  };
  url.oninput = adapt;
  provider.onchange = () => {
    url.value = model.value = "";
    adapt();
  };
  adapt();

  const content = [
    !current && [h("h2", "", say("choose_model")), h("p", "", say("choose_model_hint"))],
    field("provider", provider),
    address,
    field("key", key),
    field("model", model),
  ];
  return form(content, "test_and_save", async () => {
    const settings = { provider: provider.value, base_url: url.value, model: model.value, key: key.value };
    await post(`models/${encodeURIComponent(current?.name ?? "default")}`, settings);
    location.reload();
  });
}

/** Asks for a repository's folder, and then shows the commands that are proposed for it. */
export function newProjectForm() {
  const path = kept("project.path", h("input", { placeholder: "~/code/app", required: true, spellcheck: false }));
  const proposed = h("div");
  const propose = async () =>
    proposed.replaceChildren(projectForm(await get("project/proposal", { path: path.value })));
  return h("div", "", form(field("project_path", path), "propose", propose), proposed);
}

/** @param {string} value @param {string} placeholder */
function commandsBox(value, placeholder) {
  return h("textarea", { value, placeholder, rows: 2, spellcheck: false });
}

/** @param {Offer} offer */
export function projectForm(offer) {
  const setup = kept(`project.${offer.path}.setup`, commandsBox(offer.setup, "npm install"));
  const verify = kept(`project.${offer.path}.verify`, commandsBox(offer.verify, "make test"));
  const progress = h("pre", { role: "log", hidden: true });
  /** @param {boolean} run */
  const save = async (run) => {
    await post("project", { path: offer.path, setup: setup.value, verify: verify.value, run });
    forgetDrafts("project.");
    location.reload();
  };
  const saveAnyway = button(say("save_anyway"), () => save(false));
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
