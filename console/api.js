// The gateway's API, and the token that opens it.

import { say } from "./words.js";

const TOKEN = "botfleet.token";

export class SignedOut extends Error {}

/** @param {string} path @param {RequestInit} [options] @param {Record<string, string>} [headers] */
export async function request(path, options, headers) {
  const authorization = `Bearer ${localStorage.getItem(TOKEN)}`;
  const response = await fetch(`api/${path}`, { ...options, headers: { authorization, ...headers } });
  if (response.ok) return response;
  if (response.status === 413) throw new Error(say("too_large"));
  throw new (response.status === 401 ? SignedOut : Error)(await response.text());
}

/** @template T @param {string} path @returns {Promise<T>} */
export async function get(path) {
  return (await request(path)).json();
}

/** @param {string} path @param {object} body */
export async function post(path, body) {
  const options = { method: "POST", body: JSON.stringify(body) };
  return (await request(path, options, { "content-type": "application/json" })).json();
}

/** A button is the same as its typed command. @param {string} command */
export function press(command) {
  return post("room", { text: command, is_press: true });
}

/** Trades the link's code for a token, and takes the code out of the address bar. */
export async function signIn() {
  const code = location.hash.match(/^#code=(\w+)$/)?.[1];
  if (!code) return;
  history.replaceState(null, "", location.pathname);
  try {
    localStorage.setItem(TOKEN, (await post("sign-in", { code })).token);
  } catch (error) {
    // A used link does no harm to someone who is signed in already.
    if (!(error instanceof SignedOut)) throw error;
  }
}

export async function signOut() {
  await request("session", { method: "DELETE" });
  localStorage.removeItem(TOKEN);
  location.reload();
}
