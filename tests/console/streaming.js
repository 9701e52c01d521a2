// An answer is shown as it is written, and what a stopped one has cost is marked as an estimate.
// The model writes its next word once a file with the last word's name is in the given folder.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { given, link, play } from "./browser.js";

const [folder, count] = given;

await play(async ({ page, sees, presses, goesTo, says, looksAt }) => {
  await page.goto(link);
  await says("@b_coder count slowly");
  // At a chat platform's pace, the later words would each take a minute.
  for (let number = 1; number <= Number(count); number++) {
    await page.locator(".post.progress", { hasText: `word-${number}.` }).waitFor();
    writeFileSync(join(folder, `word-${number}`), "");
  }
  await looksAt("streaming");

  await page.locator(".post.progress").getByRole("button", { name: "Stop" }).click();
  await page.locator(".post.progress").getByRole("button", { name: "Stop" }).waitFor({ state: "detached" });
  await goesTo("Spend");
  await page.locator("tfoot td", { hasText: /^≈ [1-9]/ }).waitFor();
  await presses("By model");
  await page.locator("tbody tr", { hasText: "b_coder" }).getByText("≈").first().waitFor();
  await sees("Estimated");
});
