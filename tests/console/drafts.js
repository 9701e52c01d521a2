// What a person types is never lost or doubled. Task #1 is of another chat, and is blocked when this begins.

import assert from "node:assert/strict";
import { link, play } from "./browser.js";

const SENTENCE = "Whatever you do, do not delete the old tables";

await play(async ({ page, button, sees, presses, goesTo, elsewhere, looksAt }) => {
  /** @param {string} state */
  const seesState = (state) => page.locator(".head .tag", { hasText: state }).waitFor();
  const keepsTheDraft = async () => {
    await sees("schema.sql ✕");
    assert.equal(await page.locator("textarea").inputValue(), SENTENCE);
  };

  await page.goto(link);
  await goesTo("Board");
  await page.locator(".blocked .ticket").click();
  await page.locator(".needs .obstacle", { hasText: "the-key-is-wrong" }).waitFor();
  await page.locator("textarea").click();
  await page.keyboard.type(SENTENCE.slice(0, 24));
  await elsewhere("/cancel 1");
  await seesState("Cancelled");
  await elsewhere("/retry 1");
  await seesState("Blocked");
  await page.keyboard.type(SENTENCE.slice(24));
  const schema = { name: "schema.sql", mimeType: "text/plain", buffer: Buffer.from("create table old;") };
  await page.locator("input[type=file]").setInputFiles(schema);
  await keepsTheDraft();
  await looksAt("blocked");

  await goesTo("Spend");
  await page.goBack();
  await keepsTheDraft();
  await page.reload();
  await keepsTheDraft();
  await presses("中文");
  await seesState("受阻");
  await keepsTheDraft();
  await sees("已创建。");
  assert.doesNotMatch(await page.locator(".moment.note").allInnerTexts().then(String), /Cancelled|Started/);
  await looksAt("blocked-zh");
  await presses("English");

  // The box's own button, which Enter presses, never lets a task go on.
  await presses("Add");
  await page.locator(".moment.comment", { hasText: SENTENCE }).waitFor();
  await seesState("Blocked");
  await presses("Answer and go on");
  await seesState("Done");

  await goesTo("Board");
  await page.getByLabel("What should the team do?").fill("a second task");
  // The gateway takes the first try, and its answer is lost.
  await page.route("**/api/room", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await presses("Start");
  await page.getByRole("alert").getByText("The gateway does not answer.").waitFor();
  await button("Start").dblclick();
  await page.waitForFunction(() => document.querySelector("textarea")?.value === "");
  await page.locator(".running .ticket").click();

  page.once("dialog", (question) => question.dismiss());
  await presses("Cancel the task");
  await page.reload();
  await seesState("Running");
  page.once("dialog", (question) => question.accept());
  await presses("Cancel the task");
  await seesState("Cancelled");
});
