// Calls of the gateway. The token is kept for this origin alone, and no request carries it unasked.

import { toast } from "./dom.js";

const KEY = "fleetlog.token";

export const isSignedIn = () => localStorage.getItem(KEY) !== null;

export async function request(path, options = {}) {
  const headers = isSignedIn() ? { authorization: `Bearer ${localStorage.getItem(KEY)}` } : {};
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The fleet cannot be reached. Check that it is up.");
  });
  if (response.status === 401) forget();
  if (response.ok) return response;
  const said = await response.json().catch(() => ({}));
  throw new Error(said.error ?? `The gateway answered ${response.status}. Try again.`);
}

export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return (await request(given.length ? `${path}?${new URLSearchParams(given)}` : path)).json();
}

export async function post(path, body = {}) {
  const answer = await (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
  if (answer?.notice) toast(answer.notice, 30_000); // it has a command to copy
  return answer;
}

/** For a button: a refusal is shown, and goes no further. */
export const act = (path, body) => post(path, body).catch((error) => toast(error.message));

export async function signIn(code) {
  localStorage.setItem(KEY, (await post("/app/sign-in", { code })).token);
}

export function forget() {
  localStorage.removeItem(KEY);
  location.reload();
}

/** One call at a time. Those asked for meanwhile become one more, a moment after it. */
export function coalesced(work, pauseMs) {
  let running = null;
  let again = false;
  return function run() {
    again = running !== null;
    running ??= work().finally(() =>
      setTimeout(() => {
        running = null;
        if (again) run();
      }, pauseMs),
    );
  };
}
