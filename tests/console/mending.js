// A model, a project and a routine are set on the page, which also finds its gateway again.

import assert from "node:assert/strict";
import { given, link, play } from "./browser.js";

const [repository, key] = given;

await play(async ({ page, sees, presses, goesTo, looksAt }) => {
  await page.goto(link);
  await goesTo("Health");
  await sees("Signed in as bots");
  const model = page.locator(".service", { hasText: "default ·" });
  await model.getByRole("button", { name: "Test", exact: true }).click();
  await sees("It answers");

  await model.getByText("Change the model or its key").click();
  await model.getByLabel("API key").fill("the-wrong-key");
  await model.getByRole("button", { name: "Test and save" }).click();
  await sees("The model did not answer");
  await looksAt("model");
  await model.getByLabel("API key").fill(key);
  await model.getByLabel("Model", { exact: true }).fill("the-new-model");
  await model.getByRole("button", { name: "Test and save" }).click();
  await sees("default · the-new-model");

  await page.getByText("Add a project").click();
  await page.getByLabel("The repository's folder").fill("/no/such/folder");
  await presses("Propose its commands");
  await sees("is no git repository");
  await page.getByLabel("The repository's folder").fill(repository);
  await presses("Propose its commands");
  assert.equal(await page.getByLabel("The command that checks it").inputValue(), "make test");
  await looksAt("project");
  await Promise.all([page.waitForEvent("load"), presses("Use this project")]);

  await goesTo("Routines");
  await page.getByText("Add a routine").click();
  await page.getByLabel("Schedule").fill("whenever");
  await page.getByLabel("What to do").fill("the-digest");
  await presses("Save");
  await page.getByRole("alert").getByText("whenever").waitFor();
  await looksAt("routine");
  await page.getByLabel("Schedule").fill("weekdays at 9am");
  await presses("Save");
  await page.locator("h4", { hasText: "the-digest" }).waitFor();

  await presses("中文");
  await sees("添加定时任务");
  await page.route("**/api/**", (route) => route.abort());
  await page.reload();
  await sees("连不上网关。正在重试…");
  await page.route("**/api/**", (route) => route.fulfill({ status: 502, body: "<html>Bad Gateway</html>" }));
  await page.waitForResponse("**/api/**");
  assert.doesNotMatch(await page.locator("body").innerText(), /[a-z]/i);
  await page.unrouteAll();
  await page.locator("h4", { hasText: "the-digest" }).waitFor();
  await page.getByText("正在重试").waitFor({ state: "hidden" });
});
