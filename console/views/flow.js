// A task's place in its workflow, as a picture: the stages in a row, with the ways back arching below them.

import { h } from "../dom.js";
import { say } from "../words.js";

/** @import { Stage } from "../types.d.ts" */

const [NARROWEST, WIDEST, ROOM] = [78, 150, 1100];
const [LINE, DEEPEST] = [62, 34];

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {Stage[]} stages @param {string | null} current */
export function flow(stages, current) {
  const step = Math.min(WIDEST, Math.max(NARROWEST, ROOM / stages.length));
  const x = (/** @type {number} */ index) => (index + 0.5) * step;
  const isReached = (/** @type {Stage} */ stage) => stage.is_past || stage.name === current;
  const ways = stages.flatMap((stage, from) =>
    [...new Set(stage.to)].flatMap((name) => {
      const to = stages.findIndex((other) => other.name === name);
      if (to < 0 || to === from + 1) return [];
      const [end, depth] = [x(to) + Math.sign(from - to) * 4, Math.min(DEEPEST, 12 + 5 * Math.abs(from - to))];
      const arch = `M${x(from)} ${LINE + 8}C${x(from)} ${LINE + 14 + depth} ${end} ${LINE + 14 + depth} ${end} ${LINE + 10}`;
      return shape("path", { class: "way", d: `${arch}m-3 5l3-5 4 4` });
    }),
  );
  const rails = stages.slice(1).map((stage, before) =>
    shape("path", {
      class: isReached(stage) && stages[before].is_past ? "rail past" : "rail",
      d: `M${x(before)} ${LINE}h${step}`,
    }),
  );
  const stops = stages.map((stage, index) => {
    const gate = stage.gate
      ? [
          shape("rect", { class: "gate", x: x(index) - step / 2 - 12, y: LINE - 8, width: 24, height: 16, rx: 4 }),
          shape("text", { class: "small", x: x(index) - step / 2, y: LINE + 3.5 }, stage.gate),
        ]
      : [];
    return shape(
      "g",
      { class: stage.name === current ? "current" : stage.is_past ? "past" : "" },
      ...gate,
      shape("circle", { cx: x(index), cy: LINE, r: stage.role ? 7 : 4.5 }),
      shape("text", { x: x(index), y: LINE - 34 }, stage.title ?? say(stage.name)),
      shape(
        "text",
        { class: "small", x: x(index), y: LINE - 18 },
        stage.role ? say(`role_${stage.role}`).replace(/^role_/, "") : "",
      ),
    );
  });
  const words = stages.map((stage) => `${stage.name === current ? "▶ " : ""}${stage.title ?? say(stage.name)}`);
  const size = { width: step * stages.length, height: LINE + DEEPEST + 12 };
  const picture = shape("svg", { ...size, role: "img", "aria-label": words.join(", ") }, ...ways, ...rails, ...stops);
  const frame = h("div", { className: "flow", tabIndex: 0 }, picture);
  requestAnimationFrame(() => {
    frame.scrollLeft = x(stages.findIndex((stage) => stage.name === current)) - frame.clientWidth / 2;
  });
  return frame;
}
