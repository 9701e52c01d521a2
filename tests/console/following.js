// A task's page leads to its subtasks, to what they wait for and to their pull requests, in either language.
// Task #1 is split into #2, whose pull request is open, and #3, which waits for #2. Task #4 is blocked.
// The forge merges nothing that nobody has approved.

import assert from "node:assert/strict";
import { given, link, play } from "./browser.js";

const [pullRequest] = given;

await play(async ({ page, presses, goesTo, looksAt }) => {
  /** @param {string} relation @param {string} task */
  const related = (relation, task) => page.locator(".relative", { hasText: relation }).filter({ hasText: task });

  await page.goto(link);
  await goesTo("Board");
  await page.locator(".ticket", { hasText: "#1" }).click();
  await related("Subtask", "#2").getByText("In review").waitFor();
  assert.equal(await page.locator(".relative").count(), 2);
  await looksAt("subtasks");
  await related("Subtask", "#3").click();
  await page.locator(".head", { hasText: "#3" }).waitFor();
  await related("Waits for", "#2").click();

  const opening = page.getByRole("link", { name: "Pull request 1: open" });
  assert.equal(await opening.getAttribute("href"), pullRequest);
  await looksAt("pull-request");
  page.once("dialog", (question) => question.accept());
  await presses("Merge");
  await page.locator(".obstacle", { hasText: "It was not merged: the forge answered 405" }).waitFor();
  await looksAt("not-merged");

  await page.goto(`${link.split("#")[0]}#/board/4`);
  await page.locator(".obstacle", { hasText: "The checks failed in the stage `verify` (×3)." }).waitFor();
  await presses("中文");
  await page.locator(".obstacle", { hasText: "阶段 `verify` 的检查没有通过（3 次）。" }).waitFor();
  await page.locator(".obstacle", { hasText: "尝试次数已用完" }).waitFor();
  await page.locator(".moment.note", { hasText: "已创建。" }).waitFor();
  await looksAt("blocked-in-chinese");
});
