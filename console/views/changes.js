// A task's change, as a forge shows it: the list of files, and each file's lines with the findings beside them.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { button, complain, finding, tag } from "../parts.js";
import { linesOf, placeOf } from "../patch.js";
import { say } from "../words.js";

/** @import { ChangedFile, Detail, FileLines, Finding, View } from "../types.d.ts" */
/** @import { Line } from "../patch.js" */
/** @typedef {{ finding: Finding, line: number | null }} Remark */

/** A file with more changed lines begins folded, as a generated or deleted one does. */
const MAX_UNFOLDED_LINES = 400;
const LINES_AT_A_TIME = 2000;
/** About what a line takes, in pixels. A file holds its room before it is loaded, so that only those in sight are. */
const LINE_HEIGHT = 20;

/** @param {number} added @param {number} removed */
function counts(added, removed) {
  return [h("span", "plus", `+${added}`), h("span", "minus", `−${removed}`)];
}

/** @param {Line} line @param {Remark[]} remarks */
function rowsOf({ kind, old, now, pieces }, remarks) {
  const text = pieces.map((piece, index) => (index % 2 ? h("mark", "", piece) : piece));
  const own = remarks.filter(({ line }) => now !== null && line === now);
  return [
    h("tr", kind, h("td", "number", old), h("td", "number", now), h("td", "text", text)),
    ...own.map((remark) => h("tr", "remark", h("td", { colSpan: 3 }, finding(remark.finding)))),
  ];
}

/** @param {FileLines} content @param {Remark[]} remarks */
function linesView({ hunks, is_binary, is_cut }, remarks) {
  const lines = linesOf(hunks);
  const elsewhere = remarks.filter(({ line }) => line === null || !lines.some(({ now }) => now === line));
  const table = h("table", "lines");
  const addLines = async () => {
    table.append(...lines.splice(0, LINES_AT_A_TIME).flatMap((line) => rowsOf(line, remarks)));
    more.hidden = lines.length === 0;
  };
  const more = button(say("more_lines"), addLines, "quiet");
  addLines();
  const note = is_binary ? "binary_file" : is_cut ? "diff_cut" : hunks ? null : "no_lines";
  return [
    ...elsewhere.map((remark) => h("div", "remark", finding(remark.finding))),
    h("div", { className: "scrolls", tabIndex: 0 }, table),
    more,
    h("p", { className: "faint", hidden: !note }, say(note ?? "")),
  ];
}

/** @param {ChangedFile} file @param {string} source Its route. @param {Remark[]} remarks */
function fileView({ path, old_path, added, removed, is_new, is_deleted, is_generated }, source, remarks) {
  const body = h("div");
  const isMinor = is_generated || is_deleted || added + removed > MAX_UNFOLDED_LINES;
  const summary = h(
    "summary",
    "",
    h("b", "grows", old_path === path ? path : `${old_path} → ${path}`),
    is_new && tag(say("new_file"), "good"),
    is_deleted && tag(say("deleted_file"), "bad"),
    is_generated && tag(say("generated_file")),
    counts(added, removed),
  );
  const element = h("details", { className: "fold file", open: !isMinor || remarks.length > 0 }, summary, body);
  body.style.minHeight = `${LINE_HEIGHT * Math.min(added + removed + 6, MAX_UNFOLDED_LINES)}px`;

  let isInSight = false;
  let isLoaded = false;
  const loadIfSeen = async () => {
    if (isLoaded || !isInSight || !element.open) return;
    isLoaded = true;
    try {
      body.append(...linesView(await get(source), remarks));
      body.style.minHeight = "";
    } catch (error) {
      isLoaded = false;
      complain(error);
    }
  };
  const watch = new IntersectionObserver((sightings) => {
    isInSight = sightings.at(-1)?.isIntersecting ?? false;
    loadIfSeen();
  });
  watch.observe(element);
  element.ontoggle = loadIfSeen;
  return element;
}

/** @param {string} id @param {{ commit: string, files: ChangedFile[] }} change @param {Finding[]} findings */
function changeView(id, { commit, files }, findings) {
  const paths = files.map(({ path }) => path);
  const placed = findings.map((one) => ({ finding: one, ...(placeOf(one, paths) ?? { path: "", line: null }) }));
  const entries = files
    .map((file, position) => {
      const remarks = placed.filter(({ path }) => path === file.path);
      return { file, remarks, view: fileView(file, `tasks/${id}/diffs/${commit}/${position}`, remarks) };
    })
    .sort((a, b) => Number(a.file.is_generated) - Number(b.file.is_generated));

  const links = entries.map(({ file, remarks, view }) => {
    const name = [h("span", "grows", file.path), remarks.length > 0 && tag(remarks.length, "warning")];
    return button([name, counts(file.added, file.removed)], async () => {
      view.open = true;
      view.scrollIntoView();
    });
  });
  /** @param {boolean} open */
  const foldAll = (open) => async () => {
    for (const { view } of entries) view.open = open;
  };
  /** @param {ChangedFile[]} some */
  const sum = (some) =>
    counts(
      some.reduce((all, file) => all + file.added, 0),
      some.reduce((all, file) => all + file.removed, 0),
    );
  const generated = files.filter((file) => file.is_generated);
  const totals = h(
    "header",
    "totals",
    h("b", "", say("files_changed", files.length)),
    sum(files),
    generated.length > 0 && [h("span", "faint", say("of_which_generated")), sum(generated)],
    h("code", "faint grows", commit.slice(0, 10)),
    button(say("fold_all"), foldAll(false), "quiet"),
    button(say("unfold_all"), foldAll(true), "quiet"),
  );
  const general = placed.filter(({ path }) => !paths.includes(path)).map((remark) => finding(remark.finding));
  const views = entries.map(({ view }) => view);
  return h("div", "change", totals, h("div", "outline", links), h("div", "list", general, views));
}

/** @type {View} */
export function changes(root, id, commit = "latest") {
  const [title, newer, content] = [h("h2"), h("div"), h("div")];
  root.append(title, newer, content);
  /** @type {string | undefined} */
  let shownFor;

  // Nothing moves under the reader: a newer commit is only offered.
  return async () => {
    const { task, findings } = /** @type {Detail} */ (await get(`tasks/${id}`));
    const state = JSON.stringify([task.commit, findings]);
    const load = async () => {
      content.replaceChildren(changeView(id, await get(`tasks/${id}/diffs/${commit}`), findings));
      newer.replaceChildren();
      shownFor = state;
    };
    show(title, [task.title], () => h("a", { href: `#/board/${id}` }, `‹ #${task.id} ${task.title}`));
    if (shownFor === undefined) await load();
    else if (shownFor !== state) show(newer, [state], () => button(say("show_newer"), load, "primary"));
  };
}
