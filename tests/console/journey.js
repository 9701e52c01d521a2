// What a new user does in the console, with the keyboard.

import assert from "node:assert/strict";
import { given, link, play } from "./browser.js";

const [modelUrl, key] = given;
/** The scripted model puts it in all that it says and writes. */
const SCRIPT = "<img src=x onerror=alert(1)><script>alert(2)</script>";

await play(async ({ page, button, sees, says }) => {
  page.on("dialog", (dialog) => assert.fail(`a script ran: ${dialog.message()}`));
  /** @param {string} name */
  const presses = (name) => button(name).press("Enter");
  /** @param {string} name */
  const goesTo = (name) => page.getByRole("navigation").getByRole("link", { name }).press("Enter");
  /** @param {string} selector */
  async function showsTheScriptAsText(selector) {
    await page.locator(selector, { hasText: SCRIPT }).first().waitFor();
    assert.equal(
      await page.locator("main script, main img:not([src='logo.svg']), main a[href^='javascript']").count(),
      0,
    );
  }

  await page.goto(link.split("#")[0]);
  await sees("Sign in with a link");
  await page.goto(link);

  await page.getByLabel("Provider").selectOption("");
  await page.getByLabel("Base URL").fill(`${modelUrl}/wrong`);
  await page.getByLabel("API key").fill(key);
  await page.getByLabel("Model", { exact: true }).fill("default");
  await presses("Test and save");
  await sees("did not answer");
  await page.getByLabel("Base URL").fill(modelUrl);
  await presses("Test and save");
  assert.equal(await page.getByLabel("The command that checks it").inputValue(), "make test");
  await page.getByLabel("The command that checks it").fill("test -f page.html");
  await presses("Use this project");
  // The check fails until a task has made the page.
  await sees("✗ test -f page.html");
  await Promise.all([page.waitForEvent("load"), presses("Save all the same")]);
  await sees("Your team is here");

  await says(`@team hello ${SCRIPT}`);
  await page.locator(".reply").nth(2).waitFor();
  const colors = await page
    .locator(".reply header b")
    .evaluateAll((names) => names.map((name) => getComputedStyle(name).color));
  assert.equal(new Set(colors).size, 3, String(colors));
  await showsTheScriptAsText(".reply");

  await page
    .locator("input[type=file]")
    .setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("the-notes") });
  await sees("notes.txt");
  await says("@b_coder guarded");
  await page.locator(".approval").getByRole("button", { name: "Allow" }).waitFor();
  await goesTo("Approvals");
  await showsTheScriptAsText("pre");
  await presses("Allow");
  await sees("Nothing waits for you");
  await goesTo("Room");
  await sees("Allowed by the console");
  const [download] = await Promise.all([page.waitForEvent("download"), presses("📎 sent.txt")]);
  assert.match(String(await (await download.createReadStream()).toArray()), /the-notes/);

  await goesTo("Board");
  await page.getByLabel("What should the team do?").fill("add a page");
  await page.keyboard.press("Enter");
  await showsTheScriptAsText(".finished .ticket");
  await page.locator(".finished .ticket").press("Enter");
  await sees("$ test -f page.html");
  await page.locator(".diff").first().press("Enter");
  await showsTheScriptAsText(".added");

  await goesTo("Room");
  await says(`/routine add every 2h | ${SCRIPT}`);
  await goesTo("Routines");
  await showsTheScriptAsText("h4");
  const routine = page.locator(".routines article").last();
  await routine.getByRole("button", { name: "Run now" }).press("Enter");
  await routine.getByText("Reported").first().waitFor();
  await routine.getByRole("button", { name: "Pause" }).press("Enter");
  await routine.getByText("Paused").waitFor();
  await presses("Switch on");
  await sees(/\d 09:00/);
  await goesTo("Debates");
  await page.getByLabel("What should be debated?").fill("risk_priority_matrix security,data Ship it?");
  await page.keyboard.press("Enter");
  await showsTheScriptAsText(".debates .ticket");
  await page.locator(".debates .ticket").press("Enter");
  await showsTheScriptAsText(".side");
  await showsTheScriptAsText(".risks li");
  // Severity 5 is the top row, and likelihood 2 the second cell.
  assert.equal(await page.locator(".matrix tr").first().locator("td").nth(1).locator(".pin").count(), 2);
  const [left, right] = await page
    .locator(".side")
    .evaluateAll((sides) => sides.map((side) => side.getBoundingClientRect().top));
  assert.equal(left, right, "the sides are next to each other");

  await goesTo("Bots");
  await page.locator(".card.green").getByRole("link", { name: "web:console" }).click();
  await showsTheScriptAsText(".told.tool");
  await page.getByText("System prompt").click();
  await sees("You are B, this team's coder");
  await goesTo("Audit");
  await page.locator(".tag", { hasText: "allowed by web:lead" }).waitFor();
  await goesTo("Spend");
  await page.locator("tbody tr").nth(2).waitFor();
  await presses("By model");
  await page.locator("tbody", { hasText: "default" }).waitFor();

  await page.setViewportSize({ width: 360, height: 700 });
  for (const name of ["Board", "Debates", "Routines", "Bots", "Spend", "Audit", "Health", "Room"]) {
    await goesTo(name);
    await page.locator(`.view.${name.toLowerCase()} .card`).first().waitFor();
    assert.ok(
      await page.locator(".view").evaluate((view) => view.scrollWidth <= view.clientWidth),
      `${name} is wider than a phone`,
    );
  }

  await says("@hermes ponder");
  await page.locator(".progress").waitFor();
  await presses("Halt");
  await sees("Halted by the console");
  await page.locator(".progress").waitFor({ state: "detached" });
  await goesTo("Board");
  await page.getByLabel("What should the team do?").fill("too late");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("halted by the console").waitFor();
  assert.equal(await page.getByLabel("What should the team do?").inputValue(), "too late");
  await presses("中文");
  await page.getByRole("button", { name: "恢复" }).waitFor();

  const stranger = await page.context().browser()?.newPage();
  assert.ok(stranger);
  await stranger.goto(link);
  await stranger.getByText("Sign in with a link").waitFor();
});
