// What a person has typed and attached, and not yet sent. It is kept apart from the page, so that it outlasts every
// update, view and reload.

import { newKey, upload } from "./api.js";

/** @import { Upload } from "./types.d.ts" */

const PREFIX = "botfleet.draft.";

/** @type {Map<string, Draft>} */
const drafts = new Map();

export class Draft {
  text = "";
  /** @type {Upload[]} */
  files = [];
  /** @type {{ number: number, name: string } | null} */
  reply = null;
  /** What was last sent with no answer, and under which key. @type {{ message: string, key: string } | null} */
  unanswered = null;
  /** @type {Set<{ name: string, percent: number, done: Promise<void> }>} */
  uploads = new Set();
  isSending = false;
  /** Brings the box that shows it up to date. */
  draw = () => {};

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    this.load();
  }

  load() {
    const stored = JSON.parse(localStorage.getItem(PREFIX + this.name) ?? "{}");
    Object.assign(this, { text: "", files: [], reply: null, unanswered: null }, stored);
    this.draw();
  }

  /** @param {Partial<Pick<Draft, "text" | "files" | "reply" | "unanswered">>} change */
  change(change) {
    Object.assign(this, change);
    const { text, files, reply, unanswered } = this;
    if (text || files.length > 0 || reply) {
      localStorage.setItem(PREFIX + this.name, JSON.stringify({ text, files, reply, unanswered }));
    } else {
      this.unanswered = null;
      localStorage.removeItem(PREFIX + this.name);
    }
    this.draw();
  }

  /** The same message keeps its key until it is answered, so that sending it again counts once. @param {object} body */
  keyFor(body) {
    const message = JSON.stringify(body);
    const key = this.unanswered?.message === message ? this.unanswered.key : newKey();
    this.change({ unanswered: { message, key } });
    return key;
  }

  /** @param {File} file */
  attach(file) {
    const progress = { name: file.name, percent: 0, done: Promise.resolve() };
    const note = (/** @type {number} */ percent) => {
      progress.percent = percent;
      this.draw();
    };
    progress.done = upload(file, note)
      .then((key) => this.change({ files: [...this.files, { key, name: file.name }] }))
      .finally(() => {
        this.uploads.delete(progress);
        this.draw();
      });
    this.uploads.add(progress);
    this.draw();
    return progress.done;
  }

  /** Fails if one of them does. */
  async waitForUploads() {
    while (this.uploads.size > 0) await Promise.all([...this.uploads].map(({ done }) => done));
  }
}

/** @param {string} name */
export function draftOf(name) {
  const draft = drafts.get(name) ?? new Draft(name);
  drafts.set(name, draft);
  return draft;
}

/**
 * Makes a form's field keep what is typed in it.
 * @template {HTMLInputElement | HTMLTextAreaElement} Field @param {string} name @param {Field} field
 */
export function kept(name, field) {
  const draft = draftOf(name);
  field.value = draft.text || field.value;
  field.addEventListener("input", () => draft.change({ text: field.value }));
  return field;
}

/** @param {string} [prefix] Without one, all are forgotten. */
export function forgetDrafts(prefix = "") {
  for (const name of drafts.keys()) if (name.startsWith(prefix)) drafts.delete(name);
  for (const key of Object.keys(localStorage)) if (key.startsWith(PREFIX + prefix)) localStorage.removeItem(key);
}

/** Resolves once no upload is under way, since a reload would end it. */
export async function uploadsDone() {
  await Promise.allSettled([...drafts.values()].map((draft) => draft.waitForUploads()));
}

// All tabs show the same draft, so that none overwrites another's.
addEventListener("storage", ({ key }) => key?.startsWith(PREFIX) && drafts.get(key.slice(PREFIX.length))?.load());

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((draft) => draft.uploads.size > 0)) event.preventDefault();
});
