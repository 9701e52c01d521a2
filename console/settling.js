// A click must land on the button that was looked at. So one that lets work go on takes no click for a moment after
// it has appeared, moved or been pressed: that click was aimed at whatever was there before.

/** Longer than the gap in a double click or a double tap. */
const SETTLING_TIME = 700;

/** @type {WeakMap<Element, ReturnType<typeof setTimeout>>} */
const timers = new WeakMap();

/** @param {Element} element */
function unsettle(element) {
  element.classList.add("settling");
  clearTimeout(timers.get(element));
  timers.set(
    element,
    setTimeout(() => element.classList.remove("settling"), SETTLING_TIME),
  );
}

/** Not for a button that stops something, which must always work at once. @param {HTMLButtonElement} element */
export function careful(element) {
  element.classList.add("careful");
  element.addEventListener("click", () => unsettle(element));
  unsettle(element);
  return element;
}

/** @param {Element} element */
function positionOf(element) {
  const { left, top } = element.getBoundingClientRect();
  return `${Math.round(left)} ${Math.round(top)}`;
}

/** Runs `draw`, and unsettles the careful buttons that it has moved. @param {() => unknown} draw */
export async function redraw(draw) {
  const buttons = [...document.querySelectorAll(".careful")];
  const positions = buttons.map(positionOf);
  await draw();
  for (const [index, element] of buttons.entries()) {
    if (positionOf(element) !== positions[index]) unsettle(element);
  }
}
