// A change of 30 files is read, approved and taken back. Task #1 waits for a lead when this begins.

import assert from "node:assert/strict";
import { placeOf } from "../../console/patch.js";
import { isPhone, link, play, scrollsSideways } from "./browser.js";

const paths = ["docs/说明.md", "src/room.rs", "run.sh", "tests/run.sh", "pages/[id].js"];
for (const [evidence, path, line] of [
  ["docs/说明.md:2", "docs/说明.md", 2],
  ["见src/room.rs第 5 行", "src/room.rs", 5],
  ["`room.rs`, line 7", "src/room.rs", 7],
  ["sh run.sh 64", "run.sh", null],
  ["run.sh is fine, but tests/run.sh:3 is not", "tests/run.sh", 3],
  ["[id].js#L9", "pages/[id].js", 9],
  ["ballroom.rs:1"],
]) {
  const finding = /** @type {import("../../console/types.d.ts").Finding} */ ({ title: "", evidence });
  assert.deepEqual(placeOf(finding, paths), path ? { path, line } : null, String(evidence));
}

await play(async ({ page, button, sees, presses, goesTo, looksAt }) => {
  /** @param {string} name */
  const file = (name) => page.locator(".file", { has: page.locator("summary", { hasText: name }) });

  await page.goto(link);
  await goesTo("Board");
  await page.locator(".ticket", { hasText: "Needs you" }).click();
  await page.locator(".needs").getByRole("button", { name: "Allow", exact: true }).waitFor();
  await looksAt("approval");
  await sees("+2801 −1 (generated lines are not counted)");
  const allow = await button("Allow").boundingBox();
  assert.ok(allow && allow.y < Number(page.viewportSize()?.height), "the buttons are out of sight");

  await page.getByRole("link", { name: "Review the change" }).click();
  await sees("Files changed: 30");
  assert.match(await page.locator(".totals").innerText(), /\+7801\s+−1\s/);
  assert.equal(await page.locator(".outline button").count(), 30);
  await page.locator(".outline button", { hasText: "add.sh" }).click();
  await file("add.sh").locator("tr.added + tr.remark", { hasText: "the-remark" }).waitFor();
  assert.deepEqual(await file("add.sh").locator("mark").allInnerTexts(), ["-", "+"]);
  await looksAt("changes");
  assert.equal(await file("part37").locator("tr").count(), 0, "it is loaded before it is needed");
  assert.equal(await file("package-lock.json").getAttribute("open"), null);
  await page.locator(".outline button", { hasText: "part37" }).click();
  await file("part37").locator(".number", { hasText: "100" }).waitFor();
  if (isPhone) assert.ok(await scrollsSideways(file("part37").locator(".scrolls")));
  await presses("Fold all");
  assert.equal(await page.locator(".file[open]").count(), 0);

  await page.goBack();
  await presses("Allow");
  await page.locator(".made", { hasText: "Merged into main" }).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), presses("📎 report.md")]);
  assert.match(String(await (await download.createReadStream()).toArray()), /the-remark/);
  await looksAt("done");

  await goesTo("Spend");
  const total = () => page.locator("tfoot td").first().innerText();
  const sum = async () => {
    const cells = await page.locator("tbody td:first-of-type").allInnerTexts();
    return cells.reduce((sum, cell) => sum + Number(cell.replaceAll(",", "")), 0).toLocaleString("en");
  };
  for (const group of ["By task", "By model", "By day", "By bot"]) {
    await presses(group);
    await page.locator("thead", { hasText: group }).waitFor();
    assert.notEqual(await total(), "0");
    assert.equal(await sum(), await total(), group);
  }
  await looksAt("spend");
  await page.getByLabel("First day").fill("2020-01-01");
  await page.getByLabel("Last day").fill("2020-01-02");
  await page.locator("tfoot td", { hasText: /^0$/ }).first().waitFor();

  await page.goto(`${link.split("#")[0]}#/board/1`);
  page.once("dialog", (question) => question.accept());
  await presses("Revert");
  await page.locator(".relative", { hasText: "Taken back by" }).waitFor();
  await page.locator(".head .tag", { hasText: "Reverted" }).waitFor();
  assert.equal(await button("Revert").count(), 0);
});
