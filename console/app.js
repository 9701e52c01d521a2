// The frame around the views, and the loop that keeps them live.

import { get, press, Refused, SignedOut, signIn } from "./api.js";
import { code, h, icon, show } from "./dom.js";
import { uploadsDone } from "./drafts.js";
import { button, messageOf, nothing } from "./parts.js";
import { careful, redraw } from "./settling.js";
import { approvals } from "./views/approvals.js";
import { audit } from "./views/audit.js";
import { board } from "./views/board.js";
import { bots } from "./views/bots.js";
import { changes } from "./views/changes.js";
import { debates } from "./views/debates.js";
import { health } from "./views/health.js";
import { room } from "./views/room.js";
import { routines } from "./views/routines.js";
import { spend } from "./views/spend.js";
import { task } from "./views/task.js";
import { language, say } from "./words.js";

/** @import { Overview, View } from "./types.d.ts" */

/** @type {Record<string, [View, string]>} */
const SECTIONS = {
  room: [room, "M4 5h16v11H10l-4 4v-4H4z"],
  board: [board, "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z"],
  debates: [debates, "M12 4v16M8 20h8M5 7h14M5 7l-3 7h6zM19 7l-3 7h6z"],
  approvals: [approvals, "M12 3l8 3v6c0 4.5-3.200 7.5-8 9-4.8-1.5-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5"],
  routines: [routines, "M12 3.5a8.5 8.5 0 1 0 0 17 8.5 8.5 0 0 0 0-17zM12 7.5V12l3 2"],
  bots: [bots, "M5 8h14v11H5zM12 4v4M9.5 12.5v2M14.5 12.5v2M2 12v3M22 12v3"],
  spend: [spend, "M4 20h16M7 16v-4M12 16V5M17 16V9"],
  audit: [audit, "M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h3"],
  health: [health, "M3 12h4l2.5-7 5 14 2.5-7h4"],
};
const BETWEEN_REFRESHES = 100;
const BETWEEN_TRIES = 2000;

const [links, title, controls, main] = [h("div", "links"), h("h1"), h("div", "controls"), h("main")];
const noticeBoard = h("div");
const trouble = h("p", { className: "banner warning", role: "status", hidden: true });
const banners = h("div", "", trouble, noticeBoard);
/** @type {ReturnType<View>} */
let update;
let section = "room";
let refreshing = Promise.resolve();

/** @param {number} millis */
function pause(millis) {
  return new Promise((resolve) => setTimeout(resolve, millis));
}

/** @param {Overview} overview */
function frame({ fleet, is_demo, claim }) {
  const counts = /** @type {Record<string, number>} */ ({ approvals: fleet.approvals, board: fleet.tasks.blocked });
  counts.health = fleet.accounts.filter((account) => !["connected", "standby"].includes(account.state)).length;
  counts.health += fleet.undelivered.length + fleet.store_problems.length;
  const entries = Object.keys(SECTIONS).map((name) => ({
    name,
    count: counts[name] ?? 0,
    isCurrent: name === section,
  }));
  show(links, entries, ({ name, count, isCurrent }) =>
    h(
      "a",
      { href: `#/${name}`, ariaCurrent: isCurrent ? "page" : null },
      icon(SECTIONS[name][1]),
      h("span", "", say(name)),
      count > 0 && h("b", "", count),
    ),
  );
  show(controls, [fleet.halted !== null], (isHalted) =>
    isHalted
      ? careful(button(say("resume"), () => press("/resume"), "primary"))
      : button([icon("M7 7h10v10H7z"), say("halt")], () => press("/halt"), "danger"),
  );
  const notices = [];
  if (is_demo) notices.push(["busy", say("demo")]);
  if (claim) notices.push(["warning", say("claim", claim)]);
  if (fleet.halted) notices.push(["bad", say("halted", fleet.halted.by, fleet.halted.since)]);
  announce(notices);
  document.title = `${fleet.approvals ? `(${fleet.approvals}) ` : ""}${say(section)} · botfleet`;
}

/** @param {string[][]} notices Each with its tone. */
function announce(notices) {
  show(noticeBoard, notices, ([tone, text]) => h("p", { className: `banner ${tone}`, role: "status" }, text));
}

/** One at a time, so that an old answer never overwrites a newer one. */
function refresh() {
  refreshing = refreshing.then(async () => {
    try {
      const overview = /** @type {Overview} */ (await get("overview"));
      await redraw(() => frame(overview));
      await redraw(() => update(overview));
      trouble.hidden = true;
    } catch (error) {
      fail(error);
    }
  });
  return refreshing;
}

/** @param {unknown} error */
function fail(error) {
  trouble.hidden = false;
  if (error instanceof SignedOut) {
    const door = h(
      "main",
      "door",
      h("img", { src: "logo.svg", alt: "" }),
      nothing(say("sign_in"), say("sign_in_hint")),
      code("botfleet console"),
    );
    document.body.replaceChildren(door);
  } else {
    trouble.textContent = error instanceof Refused ? messageOf(error) : say("trying_again", messageOf(error));
  }
}

function route() {
  const [, name, argument = "", part, commit] = location.hash.split("/");
  section = Object.hasOwn(SECTIONS, name) ? name : "room";
  let view = SECTIONS[section][0];
  if (section === "board" && argument) view = part === "changes" ? changes : task;
  const root = h("div", `view ${view.name}`);
  title.textContent = say(section);
  main.replaceChildren(root);
  update = view(root, argument, commit);
  return refresh();
}

/** @param {string} name @param {string} value */
async function remember(name, value) {
  localStorage.setItem(`botfleet.${name}`, value);
}

function build() {
  const page = document.documentElement;
  const theme = button(
    icon("M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z"),
    () => {
      page.dataset.theme = page.dataset.theme === "dark" ? "light" : "dark";
      return remember("theme", page.dataset.theme);
    },
    "quiet",
  );
  theme.ariaLabel = theme.title = say("theme");
  const words = button(
    say("other_language"),
    async () => {
      await remember("language", language() === "zh" ? "en" : "zh");
      await uploadsDone();
      location.reload();
    },
    "quiet",
  );
  const brand = h("div", "brand", h("img", { src: "logo.svg", alt: "" }), "botfleet");
  const top = h("header", "top", title, words, theme, controls);
  document.body.replaceChildren(
    h("nav", { ariaLabel: say("navigation") }, brand, links),
    h("div", "page", top, banners, main),
  );
}

async function live() {
  const page = document.documentElement;
  page.dataset.theme =
    localStorage.getItem("botfleet.theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  page.lang = localStorage.getItem("botfleet.language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");
  // A new link opened in this tab changes only the fragment.
  addEventListener("hashchange", () =>
    location.hash.startsWith("#code=") ? location.reload() : main.isConnected && route(),
  );
  while (!(await open())) await pause(BETWEEN_TRIES);
  for (let seen = 0; main.isConnected; await pause(BETWEEN_REFRESHES)) {
    try {
      // After a failure nothing is waited for, so that the page recovers as soon as the gateway does.
      if (trouble.hidden) seen = await get(`changes/${seen}`);
      await refresh();
    } catch (error) {
      fail(error);
    }
    if (!trouble.hidden) await pause(BETWEEN_TRIES);
  }
}

/** Returns false if that is to be tried again. */
async function open() {
  try {
    await signIn();
    const overview = /** @type {Overview} */ (await get("overview"));
    document.documentElement.lang = localStorage.getItem("botfleet.language") ?? overview.language;
  } catch (error) {
    document.body.replaceChildren(banners);
    fail(error);
    return error instanceof SignedOut;
  }
  build();
  await route();
  return true;
}

live();
