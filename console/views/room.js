// The room: its cards, and the box to write in.

import { get, post, request } from "../api.js";
import { h, icon, markdown, show } from "../dom.js";
import { avatar, button, commands, complain, lookOf, nothing, time } from "../parts.js";
import { say } from "../words.js";
import { modelForm, projectForm } from "./first-run.js";

/** @import { Overview, Post, Upload, View } from "../types.d.ts" */

const NEAR_THE_END = 120;
/** What was typed outlasts a visit to another view. */
let draft = "";

/** @param {Upload} file */
function download({ key, name }) {
  return button(`📎 ${name}`, async () => {
    const href = URL.createObjectURL(await (await request(`files/${key}`)).blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  });
}

/** @param {Post} posted @param {(number: number, name: string) => void} answer */
function card({ number, at, content: { layout, text, files = [], frame, body = [] } }, answer) {
  const attached = files.length > 0 && h("div", "actions", files.map(download));
  if (layout === "person")
    return h("article", { className: "mine", ariaLabel: say("you") }, h("div", "bubble", text, attached), time(at));
  const { author = null, tone = null, note = null, buttons = [] } = frame ?? {};
  const name = author?.title ?? say("gateway");
  const task = ["task", "step", "review"].includes(layout) && note?.match(/^.{0,24}?#(\d+)/u)?.[1];
  const debate = ["debate", "verdict"].includes(layout) && note?.match(/\d+/)?.[0];
  const [headline, ...rest] = (note ?? text ?? "").split("\n");
  const hasHeadline = ["task", "step", "review", "hand-off", "debate", "verdict"].includes(layout);
  const words = [
    hasHeadline && h("p", "headline", headline),
    h("p", "note", hasHeadline ? rest.join("\n") : (note ?? text)),
  ];
  const isFootnote = ["reply", "progress"].includes(layout);
  const tools = h(
    "span",
    "tools",
    task && h("a", { href: `#/board/${task}` }, say("open_task")),
    debate && h("a", { href: `#/debates/${debate}` }, say("open_debate")),
    button(say("reply"), async () => answer(number, name), "quiet"),
  );
  return h(
    "article",
    `post ${layout} ${author?.color ?? `grey ${tone}`}`,
    avatar(author),
    h(
      "div",
      "said",
      h("header", "", h("b", "", name), time(at), tools),
      h("div", "card", isFootnote ? [markdown(body), words] : [words, markdown(body)], attached, commands(buttons)),
    ),
  );
}

/** @type {View} */
export function room(root) {
  const [intro, posts, working] = [h("div", "intro"), h("div", { className: "posts", role: "log" }), h("p", "working")];
  const scroller = h(
    "div",
    { className: "scroller", tabIndex: 0, ariaLabel: say("room") },
    h("div", "column", intro, posts, working),
  );
  const input = h("textarea", { rows: 1, value: draft, placeholder: say("placeholder"), ariaLabel: say("message") });
  const [team, pending, picker] = [
    h("div", "team"),
    h("div", "team"),
    h("input", { type: "file", multiple: true, hidden: true }),
  ];
  /** @type {{ label: string, file?: Upload, replyTo?: number }[]} */
  let extras = [];
  let key = Math.random().toString(36);

  /** @param {typeof extras} all */
  const setExtras = (all) => {
    extras = all;
    show(pending, extras, (extra) =>
      button(`${extra.label} ✕`, async () => setExtras(extras.filter((other) => other.label !== extra.label)), "chip"),
    );
  };
  const send = async () => {
    const [text, files] = [input.value.trim(), extras.flatMap((extra) => extra.file ?? [])];
    if (!text && files.length === 0) return;
    // The key stays until it has arrived, so that sending again after an error says it once.
    await post("room", { text, files, key, reply_to: extras.find((extra) => extra.replyTo)?.replyTo });
    key = Math.random().toString(36);
    if (input.value.trim() === text) draft = input.value = "";
    setExtras([]);
    scroller.scrollTop = scroller.scrollHeight;
  };
  /** @param {Iterable<File>} files */
  const attach = async (files) => {
    for (const body of files) {
      const stored = await (await request("files", { method: "POST", body })).json();
      setExtras([...extras, { label: `📎 ${body.name}`, file: { key: stored, name: body.name } }]);
    }
    picker.value = "";
  };
  /** @param {number} replyTo @param {string} name */
  const answer = (replyTo, name) => {
    setExtras([...extras.filter((extra) => extra.file), { label: say("replying", name), replyTo }]);
    input.focus();
  };
  /** @param {string} bot */
  const mention = async (bot) => {
    input.setRangeText(`@${bot} `, input.selectionStart, input.selectionEnd, "end");
    input.focus();
  };

  const [clip, sender] = [
    button(icon("M12 5v14M5 12h14"), async () => picker.click(), "quiet"),
    button(icon("M12 19V5M6 11l6-6 6 6"), send, "primary"),
  ];
  clip.ariaLabel = clip.title = say("attach");
  sender.ariaLabel = sender.title = say("send");
  picker.onchange = () => attach([...(picker.files ?? [])]).catch(complain);
  input.onpaste = (event) => attach([...(event.clipboardData?.files ?? [])]).catch(complain);
  input.oninput = () => {
    [draft, key] = [input.value, Math.random().toString(36)];
  };
  input.onkeydown = (event) => {
    // Enter also picks a word in a Chinese input method. Safari reports that only by its key code.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    sender.click();
  };
  const offered = h("div", "offered");
  const composer = h(
    "div",
    "composer column",
    offered,
    pending,
    h("div", "box", input, h("div", "row", clip, team, sender)),
    picker,
  );
  root.append(scroller, composer);
  // On a phone this would cover the room with a keyboard.
  if (matchMedia("(hover: hover)").matches) input.focus();

  return async (overview) => {
    const all = /** @type {Post[]} */ (await get("room"));
    const follows =
      scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END || !posts.firstChild;
    composer.hidden = overview.providers !== null;
    introduce(intro, overview, all.length === 0);
    const { offer } = overview;
    show(offered, offer && sessionStorage.getItem("botfleet.declined") !== offer.path ? [offer] : [], projectForm);
    show(posts, all, (posted) => card(posted, answer));
    show(team, overview.team, (bot) => button(`@${bot}`, () => mention(bot), `chip ${lookOf(overview, bot).color}`));
    const busy = [...new Set(overview.fleet.running_turns)].map((bot) => lookOf(overview, bot).title);
    working.textContent = busy.length ? say("typing", busy.join(", ")) : "";
    if (follows && all.length > 0) scroller.scrollTop = scroller.scrollHeight;
  };
}

/** @param {HTMLElement} root @param {Overview} overview @param {boolean} isEmpty */
function introduce(root, { providers, bots, team }, isEmpty) {
  const parts = providers ? ["model"] : isEmpty ? ["team"] : [];
  show(root, parts, (part) => {
    if (part === "model") return modelForm(providers ?? []);
    const mates = team.flatMap((id) => bots.filter((bot) => bot.id === id));
    const cards = mates.map(({ look, description }) =>
      h("div", `card ${look.color}`, avatar(look), h("b", "", look.title), h("p", "", description)),
    );
    return h("div", "", nothing(say("welcome"), say("welcome_hint")), h("div", "roster", cards));
  });
}
