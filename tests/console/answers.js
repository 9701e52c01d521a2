// Answers are readable, and files arrive with their message.

import assert from "node:assert/strict";
import { isPhone, link, play, scrollsSideways } from "./browser.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

await play(async ({ page, sees, presses, says, looksAt }) => {
  const box = page.getByLabel("Message");
  /** @param {number} nth */
  const seesAnswer = (nth) => page.locator(".reply", { hasText: "the-answer" }).nth(nth).waitFor();

  await page.goto(link);
  await says("@hermes compare them");
  await page.locator(".reply", { hasText: "the-end" }).waitFor();
  await page.waitForFunction(() => {
    const { scrollTop, scrollHeight, clientHeight } = /** @type {Element} */ (document.querySelector(".scroller"));
    return scrollTop > 0 && scrollHeight - scrollTop - clientHeight < 5;
  });
  await looksAt("table");
  assert.ok(await scrollsSideways(page.locator(".reply .scrolls")));
  assert.ok(await scrollsSideways(page.locator(".reply pre")));
  const cell = await page.locator(".reply td").first().boundingBox();
  assert.ok(cell && cell.height < 45, "a word is broken over lines");
  await presses("Copy");
  await sees("Copied");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "cargo test --locked ".repeat(20).trim());

  await box.fill("@hermes read this");
  await page.keyboard.press(isPhone ? "Enter" : "Shift+Enter");
  assert.equal(await box.inputValue(), "@hermes read this\n");
  let release = () => {};
  const released = new Promise((resolve) => {
    release = () => resolve(null);
  });
  await page.route("**/api/files", (route) => released.then(() => route.continue()), { times: 1 });
  const slow = { name: "slow.txt", mimeType: "text/plain", buffer: Buffer.from("at last") };
  await page.locator("input[type=file]").setInputFiles(slow);
  await page.getByRole("progressbar", { name: "slow.txt" }).waitFor();
  await presses("Send");
  release();
  await page.locator(".mine", { hasText: "read this" }).getByText("slow.txt").waitFor();
  await seesAnswer(0);

  await box.evaluate((target, pixel) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(pixel), (byte) => byte.charCodeAt(0))], "shot.png"));
    target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  }, PIXEL);
  await presses("Send");
  await page.locator(".mine").getByRole("img", { name: "shot.png" }).waitFor();
  await seesAnswer(1);

  await page.evaluate(() => navigator.clipboard.writeText(`${"日志 line\n".repeat(9000)}the-last-line`));
  await box.press("ControlOrMeta+v");
  await sees("pasted.txt ✕");
  await says("@hermes here is the log");
  await seesAnswer(2);

  await says("@hermes break down");
  await page.locator(".post.error", { hasText: "the-key-is-wrong" }).waitFor();
  await looksAt("error");
});
