// Each press acts on what was shown, and once. Two requests wait for a lead when this begins.

import assert from "node:assert/strict";
import { link, play } from "./browser.js";

await play(async ({ page, goesTo }) => {
  /** @type {string[]} */
  const sent = [];
  page.on("request", (request) => {
    if (request.method() === "POST" && request.url().endsWith("/api/room")) sent.push(request.postDataJSON().text);
  });

  /** @param {string} name */
  const buttons = (name) => page.getByRole("button", { name, exact: true });

  /**
   * Clicks a button, and the same spot again once `successor` is there. The page's timers stand still in between, so
   * the two clicks are a double click however slow this machine is.
   * @param {import("playwright-core").Locator} button @param {() => Promise<unknown>} successor
   */
  async function clicksTwice(button, successor) {
    await button.click({ trial: true });
    const box = await button.boundingBox();
    assert.ok(box);
    const [x, y] = [box.x + box.width - 8, box.y + box.height / 2];
    await page.evaluate(() => {
      const later = window.setTimeout;
      /** @type {(() => void)[]} */
      const held = [];
      // The page's own refreshes wait less than this.
      const hold = (/** @type {() => void} */ act, millis = 0) => (millis < 500 ? later(act, millis) : -held.push(act));
      Object.assign(window, { setTimeout: hold });
      const release = () => {
        Object.assign(window, { setTimeout: later });
        for (const act of held) act();
      };
      addEventListener("release", release, { once: true });
    });
    await page.mouse.click(x, y);
    await successor();
    await page.mouse.click(x, y);
    await page.evaluate(() => dispatchEvent(new Event("release")));
  }

  await page.goto(link);
  await goesTo("Approvals");
  await buttons("Allow").nth(1).waitFor();
  await clicksTwice(buttons("Allow").first(), () => buttons("Allow").nth(1).waitFor({ state: "detached" }));
  await buttons("Deny").click();
  await page.getByText("Nothing waits for you").waitFor();

  await clicksTwice(buttons("Halt"), () => buttons("Resume").waitFor());

  await goesTo("Board");
  await page.getByLabel("What should the team do?").fill("once");
  await page.locator("form.box").evaluate((/** @type {HTMLFormElement} */ form) => {
    form.requestSubmit();
    form.requestSubmit();
  });
  await page.getByRole("alert").getByText("halted by the console").waitFor();

  await buttons("Resume").click();
  await buttons("Halt").waitFor();
  const commands = sent.map((text) => text.split(" ")[0]);
  assert.deepEqual(commands, ["/approve", "/deny", "/halt", "/task", "/resume"]);
});
