// Plays the demo and takes a picture of each view: node pictures.js <botfleet> <en|zh> <folder>

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { launch } from "./browser.js";

const [binary, language, folder] = process.argv.slice(2);
const demo = spawn(binary, ["demo"], {
  env: { ...process.env, LC_ALL: language === "zh" ? "zh_CN.UTF-8" : "C.UTF-8" },
  stdio: ["ignore", "pipe", "ignore"],
});
const browser = await launch();
try {
  let link = "";
  for await (link of createInterface(demo.stdout)) if (link.includes("#code=")) break;
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, deviceScaleFactor: 1.5 });
  page.setDefaultTimeout(180_000);
  /** @param {string} name @param {string} [hash] @param {string} [awaited] */
  const take = async (name, hash, awaited) => {
    if (hash) await page.evaluate((to) => location.assign(to), hash);
    if (awaited) await page.locator(awaited).first().waitFor();
    await page.screenshot({ path: `${folder}/${name}-${language}.png` });
  };
  await page.goto(link.trim());
  // Signing in clears the address, and would undo an earlier change of view.
  await page.locator("nav").waitFor();
  await take("board", "#/board", ".running .ticket.green");
  await take("room", "#/room", ".post.review ~ .post.step");
  await page.locator(".mine ~ .mine ~ .reply.green ~ .reply.purple").waitFor();
  await take("discussion");
  await take("audit", "#/audit", "tbody tr");
  await take("routines", "#/routines", ".routines article");
  await take("health", "#/health", ".rows");
  await take("bots", "#/bots", ".chats a");
  await page.locator(".card.green .chats a").last().click();
  await take("chat", undefined, ".told");
  await take("spend", "#/spend", "tbody progress");
  await page.locator(".top button.quiet").last().click();
  await take("task", "#/board/1", ".diff");
  await take("changes", "#/board/1/changes", ".lines .added");
  await page.setViewportSize({ width: 390, height: 800 });
  await take("phone-room", "#/room", ".post");
  await take("phone-task", "#/board/1", ".diff");
  await take("phone-changes", "#/board/1/changes", ".lines .added");
} finally {
  await browser.close();
  demo.kill();
}
