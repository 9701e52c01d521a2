// The gateway's API, and the token that opens it.

import { language, say } from "./words.js";

const TOKEN = "botfleet.token";
const PROBLEM = "botfleet-problem";
const MAX_FILE_BYTES = 20 << 20;
/** A later press of the same button is meant anew. */
const RETRY_WINDOW = 60_000;

export class SignedOut extends Error {}
/** The gateway has answered, and has not done it. After any other error it may have. */
export class Refused extends Error {}

function authorization() {
  return `Bearer ${localStorage.getItem(TOKEN)}`;
}

/** @param {number} status @param {string | null} problem The key of its words, if it has one. @param {string} text */
function errorOf(status, problem, text) {
  if (status === 401) return new SignedOut(say("sign_in"));
  if (status === 413) return new Refused(say("too_large"));
  // A proxy's page, or a parser's complaint, would tell a person nothing.
  if (problem === null) return new Error(status >= 500 ? say("unreachable") : say("not_understood", status));
  return new (status >= 500 ? Error : Refused)(problem ? say(problem, text) : text);
}

/** @returns {never} */
function unreachable() {
  throw new Error(say("unreachable"));
}

/** @param {string} path @param {RequestInit} [options] @param {Record<string, string>} [more] Further headers. */
export async function request(path, options, more) {
  const headers = { authorization: authorization(), "botfleet-language": language(), ...more };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(unreachable);
  if (response.ok) return response;
  throw errorOf(response.status, response.headers.get(PROBLEM), await response.text().catch(unreachable));
}

/** @template T @param {string} path @param {Record<string, string | number>} [query] @returns {Promise<T>} */
export async function get(path, query = {}) {
  const parameters = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  return (await request(parameters.size > 0 ? `${path}?${parameters}` : path)).json().catch(unreachable);
}

/** @param {string} path @param {object} body */
export async function post(path, body) {
  const options = { method: "POST", body: JSON.stringify(body) };
  return (await request(path, options, { "content-type": "application/json" })).json().catch(unreachable);
}

/**
 * Gives the key of the stored file. Unlike `fetch`, this older interface tells how far an upload has got.
 * @param {File} file @param {(percent: number) => void} onProgress @returns {Promise<string>}
 */
export function upload(file, onProgress) {
  if (file.size > MAX_FILE_BYTES) return Promise.reject(new Refused(say("too_large")));
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", "api/files");
    sending.setRequestHeader("authorization", authorization());
    sending.upload.onprogress = ({ loaded, total }) => onProgress(Math.floor((100 * loaded) / (total || 1)));
    sending.onerror = () => reject(new Error(say("upload_failed", file.name)));
    sending.onload = () => {
      const key = sending.status === 200 && sending.responseText.match(/^"(\w+)"$/)?.[1];
      if (key) resolve(key);
      else reject(errorOf(sending.status, sending.getResponseHeader(PROBLEM), sending.responseText));
    };
    sending.send(file);
  });
}

export function newKey() {
  return crypto.getRandomValues(new BigUint64Array(2)).join("-");
}

/** The key of each command whose answer was lost. @type {Map<string, string>} */
const unanswered = new Map();

/**
 * A button is the same as its typed command. Pressing it again after a lost answer counts once.
 * @param {string} command
 */
export async function press(command) {
  // A stop is harmless twice, and must never be taken for an earlier one.
  const key = (!["/stop", "/halt"].includes(command) && unanswered.get(command)) || newKey();
  unanswered.delete(command);
  try {
    await post("room", { text: command, is_press: true, key });
  } catch (error) {
    if (!(error instanceof Refused)) {
      unanswered.set(command, key);
      setTimeout(() => unanswered.delete(command), RETRY_WINDOW);
    }
    throw error;
  }
}

/** Trades the link's code for a token, and takes the code out of the address bar. */
export async function signIn() {
  const code = location.hash.match(/^#code=(\w+)$/)?.[1];
  if (!code) return;
  try {
    localStorage.setItem(TOKEN, (await post("sign-in", { code })).token);
  } catch (error) {
    // A used link does no harm to someone who is signed in already.
    if (!(error instanceof SignedOut)) throw error;
  }
  history.replaceState(null, "", location.pathname);
}

export async function signOut() {
  await request("session", { method: "DELETE" });
  localStorage.removeItem(TOKEN);
}
