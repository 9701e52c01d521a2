// Files to download, and pictures to look at. A link could not carry the token, so each is fetched.

import { request } from "./api.js";
import { h } from "./dom.js";
import { button } from "./parts.js";

/** No SVG, which could hold a script. @type {Record<string, string>} */
const PICTURES = { png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", gif: "image/gif", webp: "image/webp" };

/** @param {string} path @param {string} [type] */
async function addressOf(path, type) {
  return URL.createObjectURL(new Blob([await (await request(path)).blob()], { type }));
}

/** @param {string} path @param {string} name */
export function file(path, name) {
  const download = button(`📎 ${name}`, async () => {
    const href = await addressOf(path, "application/octet-stream");
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  });
  const extension = name.toLowerCase().split(".").at(-1) ?? "";
  if (!Object.hasOwn(PICTURES, extension)) return download;

  const picture = h("img", { alt: name, hidden: true });
  picture.onload = () => {
    picture.hidden = false;
    URL.revokeObjectURL(picture.src);
  };
  picture.onclick = () => picture.classList.toggle("whole");
  // If it is gone, the button says so when it is pressed.
  addressOf(path, PICTURES[extension]).then(
    (address) => picture.setAttribute("src", address),
    () => picture.remove(),
  );
  return h("figure", "", picture, download);
}
