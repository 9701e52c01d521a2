// Reads a file's patch into numbered lines, and finds the words that have changed. Nothing here touches the page.

/**
 * @typedef {object} Line
 * @property {"hunk" | "same" | "added" | "removed"} kind
 * @property {number | null} old
 * @property {number | null} now
 * @property {string[]} pieces Its text, of which every second piece has changed.
 */

/** Longer lines are not compared, since that takes the square of their length. */
const MAX_COMPARED_WORDS = 200;

/** @param {string} hunks @returns {Line[]} */
export function linesOf(hunks) {
  /** @type {Line[]} */
  const lines = [];
  let [old, now] = [0, 0];
  for (const text of hunks.split("\n")) {
    const start = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    const pieces = [text.slice(1).replace(/\r$/, "")];
    if (start) [old, now] = [Number(start[1]), Number(start[2])];
    if (text[0] === "+") lines.push({ kind: "added", old: null, now: now++, pieces });
    else if (text[0] === "-") lines.push({ kind: "removed", old: old++, now: null, pieces });
    else if (text[0] === " ") lines.push({ kind: "same", old: old++, now: now++, pieces });
    else if (text) lines.push({ kind: "hunk", old: null, now: null, pieces: [text] });
  }
  markReplacements(lines);
  return lines;
}

/** Compares each run of removed lines with the added ones that follow it, line by line. @param {Line[]} lines */
function markReplacements(lines) {
  const runs = lines.map(({ kind }) => kind[0]).join("");
  for (const { index, 1: removed, 2: added = "" } of runs.matchAll(/(r+)(a+)?/g)) {
    for (let offset = 0; offset < Math.min(removed.length, added.length); offset++) {
      markWords(lines[index + offset], lines[index + removed.length + offset]);
    }
  }
}

/** @param {Line} before @param {Line} after */
function markWords(before, after) {
  const [left, right] = [before, after].map(({ pieces }) => [...pieces[0].matchAll(/\w+|\s+|./gu)].map(String));
  if (Math.max(left.length, right.length) > MAX_COMPARED_WORDS) return;

  // The length of the longest common subsequence, from each pair of positions on.
  const common = Array.from({ length: left.length + 1 }, () => new Uint8Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      common[i][j] = left[i] === right[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  // In lines that share little, the marks would be all over.
  if (common[0][0] * 2 < Math.min(left.length, right.length)) return;

  [before.pieces, after.pieces] = [[""], [""]];
  let [i, j] = [0, 0];
  while (i < left.length || j < right.length) {
    if (left[i] === right[j]) {
      append(before, left[i++], false);
      append(after, right[j++], false);
    } else if (j === right.length || (i < left.length && common[i + 1][j] >= common[i][j + 1])) {
      append(before, left[i++], true);
    } else {
      append(after, right[j++], true);
    }
  }
}

/** @param {Line} line @param {string} word @param {boolean} isChanged */
function append({ pieces }, word, isChanged) {
  const isInChange = pieces.length % 2 === 0;
  if (isInChange === isChanged) pieces[pieces.length - 1] += word;
  else pieces.push(word);
}

/**
 * The file and line that a finding is about: as it says, or else one that its words name.
 * @param {import("./types.d.ts").Finding} finding @param {string[]} paths
 */
export function placeOf({ path, line, title, evidence }, paths) {
  if (path) return { path, line: line ?? null };
  const words = `${title} ${evidence}`;
  const places = paths.flatMap((known) => {
    const name = known.split("/").at(-1) ?? known;
    const isUnique = paths.filter((other) => `/${other}`.endsWith(`/${name}`)).length === 1;
    const written = (isUnique ? name : known).replace(
      /[^\p{L}\p{N}\s_/-]/gu,
      (sign) => `\\u{${sign.codePointAt(0)?.toString(16)}}`,
    );
    const before = isUnique ? "(?<![\\w.-])" : "(?<![\\w./-])";
    const mention = new RegExp(`${before}${written}(?!\\w)\`?(?:(?:[:：]|#L|,? line | ?第 ?)(\\d+))?`, "gu");
    return [...words.matchAll(mention)].map(([, number]) => ({ path: known, line: number ? Number(number) : null }));
  });
  return places.find((place) => place.line !== null) ?? places[0] ?? null;
}
