// The box in which a message, a request or an answer is written, with its attachments.

import { post, Refused } from "./api.js";
import { h, icon, show } from "./dom.js";
import { draftOf } from "./drafts.js";
import { button, complain } from "./parts.js";
import { say } from "./words.js";

/** @import { Draft } from "./drafts.js" */
/**
 * @typedef {object} Options
 * @property {string} name Names its draft.
 * @property {string} hint
 * @property {string} label The label of its text.
 * @property {string} [submit] The words of its button, in place of an arrow.
 * @property {string} [command] What the text goes after. Without one, the text is a message in the room.
 * @property {number} maxLength A longer text is sent as a file.
 * @property {boolean} [takesFiles]
 * @property {() => void} [onSent]
 */

/** Of a text that goes as a file, this much also goes as words, since it may say who is asked for what. */
const BEGINNING_LENGTH = 300;

/** @param {string} text */
function beginningOf(text) {
  return `${text.slice(0, BEGINNING_LENGTH).toWellFormed()}…`;
}

/** @param {string} text */
function textFile(text) {
  return new File([text], "pasted.txt", { type: "text/plain" });
}

/** @param {Draft} draft @param {number} maxLength @param {string | undefined} command */
async function deliver(draft, maxLength, command) {
  await draft.waitForUploads();
  if (draft.text.length > maxLength) {
    const whole = draft.text;
    await draft.attach(textFile(whole));
    draft.change({ text: beginningOf(whole) + draft.text.slice(whole.length) });
  }

  const { text, files, reply } = draft;
  const words = command ? `${command} ${text.trim()}` : text.trim();
  const body = { text: words, files, reply_to: reply?.number, is_press: Boolean(command) };
  try {
    await post("room", { ...body, key: draft.keyFor(body) });
  } catch (error) {
    // The gateway has seen this key, and would take a second try for a copy.
    if (error instanceof Refused) draft.change({ unanswered: null });
    throw error;
  }
  // Whatever was added meanwhile stays.
  draft.change({
    text: draft.text.startsWith(text) ? draft.text.slice(text.length) : draft.text,
    files: draft.files.filter((file) => !files.some(({ key }) => key === file.key)),
    reply: draft.reply?.number === reply?.number ? null : draft.reply,
    unanswered: null,
  });
}

/** @param {Draft} draft @returns {{ label: string, percent?: number, remove?: () => void }[]} */
function extrasOf(draft) {
  const { reply, files, uploads } = draft;
  return [
    ...(reply ? [{ label: say("replying", reply.name), remove: () => draft.change({ reply: null }) }] : []),
    ...files.map((file) => ({
      label: `📎 ${file.name}`,
      key: file.key,
      remove: () => draft.change({ files: draft.files.filter(({ key }) => key !== file.key) }),
    })),
    ...[...uploads].map(({ name, percent }) => ({ label: `📎 ${name}`, percent })),
  ];
}

/** @param {ReturnType<typeof extrasOf>[number]} extra */
function chip({ label, percent, remove }) {
  if (remove) return button(`${label} ✕`, async () => remove(), "chip");
  return h("span", "uploading", label, h("progress", { value: percent, max: 100, ariaLabel: label }));
}

/** @param {Options} options */
export function composer({ name, hint, label, submit, command, maxLength, takesFiles = true, onSent }) {
  const draft = draftOf(name);
  const input = h("textarea", { rows: 1, placeholder: say(hint), ariaLabel: say(label) });
  const extras = h("div", "team extras");
  const tools = h("div", "team");
  const picker = h("input", { type: "file", multiple: true, hidden: true });

  /** Sends the draft after `verb`. Only another verb than the box's own may go with no words. */
  const send = async (verb = command) => {
    const isEmpty = !draft.text.trim() && draft.files.length === 0 && draft.uploads.size === 0;
    if (draft.isSending || (isEmpty && verb === command)) return;
    draft.isSending = true;
    draft.draw();
    await deliver(draft, maxLength, verb).then(onSent, complain);
    draft.isSending = false;
    draft.draw();
  };
  /** @param {Iterable<File>} files */
  const attach = (files) => {
    for (const file of takesFiles ? files : []) draft.attach(file).catch(complain);
  };

  const clip = button(icon("M12 5v14M5 12h14"), async () => picker.click(), "quiet");
  clip.ariaLabel = clip.title = say("attach");
  const sender = h("button", "primary", submit ? say(submit) : icon("M12 19V5M6 11l6-6 6 6"));
  sender.ariaLabel = say(submit ?? "send");
  const doubt = h("p", { className: "faint", role: "status" }, say("maybe_sent"));
  const element = h("form", "box", doubt, extras, input, h("div", "row", takesFiles && clip, tools, sender), picker);

  draft.draw = () => {
    if (input.value !== draft.text) input.value = draft.text;
    sender.ariaBusy = draft.isSending ? "true" : null;
    doubt.hidden = draft.isSending || !draft.unanswered;
    show(extras, extrasOf(draft), chip);
  };
  draft.draw();

  element.onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  picker.onchange = () => {
    attach(picker.files ?? []);
    picker.value = "";
  };
  input.oninput = () => draft.change({ text: input.value });
  input.onpaste = (event) => {
    attach(event.clipboardData?.files ?? []);
    const text = event.clipboardData?.getData("text/plain") ?? "";
    if (text.length > maxLength) {
      event.preventDefault();
      attach([textFile(text)]);
      if (command && !draft.text.trim()) draft.change({ text: beginningOf(text) });
    }
  };
  input.onkeydown = (event) => {
    // A phone has no Shift+Enter, so there Enter is a new line.
    const isNewLine = event.shiftKey || matchMedia("(hover: none)").matches;
    // Enter also picks a word in a Chinese input method. Safari reports that only by its key code.
    if (event.key !== "Enter" || isNewLine || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    send();
  };

  /** Has files that are dropped on `area` attached. @param {HTMLElement} area */
  const takeDrops = (area) => {
    area.ondragover = (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    };
    area.ondrop = (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      attach(event.dataTransfer.files);
    };
  };
  return { element, input, tools, draft, send, takeDrops };
}
