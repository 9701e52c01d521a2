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
  const otherTab = await page.context().newPage();
  await otherTab.goto(page.url());
  await otherTab.locator("textarea").fill(`${SENTENCE}!`);
  await page.waitForFunction(() => document.querySelector("textarea")?.value.endsWith("!"));
  await otherTab.close();
  await page.locator("textarea").fill(SENTENCE);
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
  await button("📎 schema.sql").waitFor();

  await goesTo("Board");
  const request = page.getByLabel("What should the team do?");
  /** The gateway gets it, and its answer is lost. @param {string} text */
  const startsUnanswered = async (text) => {
    await request.fill(text);
    await page.route("**/api/room", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await presses("Start");
    await sees("This may have arrived already.");
  };
  await startsUnanswered("after #999 keep these words");
  await presses("Start");
  await page.getByRole("alert").getByText("#999").waitFor();
  assert.equal(await request.inputValue(), "after #999 keep these words");
  await startsUnanswered("a second task");
  await page.reload();
  await request.fill("a second task.");
  await request.fill("a second task");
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
