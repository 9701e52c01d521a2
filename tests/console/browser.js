// The Chromium that is on the PATH, kept off the network, and what a person does in it.
// `tests/gateway/support/browser.rs` runs each story: node <story>.js <link> <desktop|phone> [its own arguments]

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** @import { Locator, Page } from "playwright-core" */

export const [link, screen, ...given] = process.argv.slice(2);
export const isPhone = screen === "phone";

export function launch() {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) throw new Error("chromium is not on the PATH");
  return chromium.launch({
    executablePath,
    args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

/** @param {Page} page */
function userOf(page) {
  /** @param {string} name */
  const button = (name) => page.getByRole("button", { name, exact: true }).first();
  return {
    page,
    button,
    /** @param {string | RegExp} text */
    sees: (text) => page.getByText(text).first().waitFor(),
    /** @param {string} name */
    presses: (name) => (isPhone ? button(name).tap() : button(name).click()),
    /** @param {string} name */
    goesTo: (name) => page.getByRole("navigation").getByRole("link", { name }).click(),
    /** @param {string} text */
    says: async (text) => {
      await page.getByLabel("Message").fill(text);
      await (isPhone ? button("Send").tap() : page.keyboard.press("Enter"));
      await page.locator(".mine", { hasText: text }).waitFor();
    },
    /** Gives a command that this page does not know of. @param {string} text */
    elsewhere: async (text) => {
      const token = await page.evaluate(() => localStorage.getItem("botfleet.token"));
      const options = { headers: { authorization: `Bearer ${token}` }, data: { text, is_press: true } };
      const response = await page.request.post(new URL("/api/room", link).href, options);
      assert.ok(response.ok(), await response.text());
    },
    /** Checks that the page fits the screen. With `PICTURES` set to a folder, saves it there. @param {string} name */
    looksAt: async (name) => {
      if (process.env.PICTURES) await page.screenshot({ path: `${process.env.PICTURES}/${name}-${screen}.png` });
      assert.ok(!(await scrollsSideways(page.locator(".view"))), `${name} is wider than the screen`);
    },
  };
}

/** @param {Locator} element */
export function scrollsSideways(element) {
  return element.evaluate(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth);
}

/** @param {(user: ReturnType<typeof userOf>) => Promise<void>} story */
export async function play(story) {
  const browser = await launch();
  const context = await browser.newContext({
    viewport: isPhone ? { width: 360, height: 700 } : { width: 1280, height: 800 },
    isMobile: isPhone,
    hasTouch: isPhone,
    permissions: ["clipboard-read", "clipboard-write"],
  });
  context.setDefaultTimeout(40_000);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content.Security|Trusted/i.test(message.text()) && faults.push(message.text()));
  try {
    await story(userOf(page));
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, (await page.locator("body").innerText()).slice(0, 3000));
    throw error;
  } finally {
    await browser.close();
  }
}
