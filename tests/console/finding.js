// Old tasks, messages, chats and tool calls can be found, and their counts are true.

import assert from "node:assert/strict";
import { link, play } from "./browser.js";

await play(async ({ page, sees, presses, goesTo, says, elsewhere, looksAt }) => {
  await page.goto(link);
  await says("@b_coder the very first words");
  await sees("the-answer");
  for (let number = 1; number <= 60; number++) {
    await elsewhere(`/task 整理第${number}号模块`);
    await elsewhere(`/cancel ${number}`);
  }

  await goesTo("Board");
  await page.locator(".finished .count", { hasText: "60" }).waitFor();
  await looksAt("board");
  await presses("Last page");
  await sees("41–60 of 60");
  await sees("整理第1号模块");
  await page.getByRole("searchbox").fill("第37号");
  await page.locator(".finished .count", { hasText: /^1$/ }).waitFor();
  assert.match(await page.locator(".ticket").innerText(), /#37/);
  await page.locator(".ticket").click();
  await page.locator(".head", { hasText: "#37" }).waitFor();
  await page.goBack();
  await page.locator(".finished .count", { hasText: /^1$/ }).waitFor();

  await goesTo("Audit");
  await sees("1–50 of 55");
  await looksAt("audit");
  await presses("Next page");
  await sees("echo call-1.");
  await page.getByRole("searchbox").fill("call-7.");
  await sees(/^Entries: 1$/);

  await goesTo("Bots");
  const chat = page.getByRole("link", { name: "web:console" });
  await sees(/^1–60 of \d+$/);
  await presses("Next page");
  await sees(/^61–\d+ of \d+$/);
  await page.getByRole("searchbox").fill("web:console");
  await page.getByText(/^61–/).waitFor({ state: "detached" });
  await chat.waitFor();
  await page.getByRole("searchbox").fill("no-such-chat");
  await chat.waitFor({ state: "detached" });

  await goesTo("Room");
  await page.getByRole("searchbox").fill("FIRST very");
  await sees(/^Entries: 1$/);
  await sees("the very first words");
  await page.getByRole("searchbox").fill("");
  const first = page.getByRole("log").getByText("the very first words");
  await page.getByRole("log").waitFor();
  assert.equal(await first.count(), 0);
  while ((await first.count()) === 0) {
    await presses("Show earlier messages");
    await page.locator(".earlier[aria-busy]").waitFor({ state: "detached" });
  }
});
