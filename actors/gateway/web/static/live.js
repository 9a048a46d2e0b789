// The one open stream: which of the log's streams grew, and the text that is being written.

import { request } from "./api.js";

const RUNS_KEPT = 100;
const SILENT_MS = 40e3; // the server pings every 15 s

/** For each run, its latest blocks by number. */
export const drafts = new Map();

function note({ run, block, text, whole }) {
  const blocks = drafts.get(run) ?? new Map();
  blocks.set(block, (whole ? "" : (blocks.get(block) ?? "")) + text).delete(block - 3);
  drafts.delete(run);
  drafts.set(run, blocks);
  if (drafts.size > RUNS_KEPT) drafts.delete(drafts.keys().next().value);
}

async function follow(connection, listener) {
  const response = await request("/app/live", { signal: connection.signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => connection.abort(), SILENT_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const signal of lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)))) {
      if (signal.type === "delta") note(signal);
      listener[signal.type](signal);
    }
  }
}

/** A hidden tab lets go of its connection, since a browser has only six for a host. */
export async function listen(listener) {
  let connection;
  document.addEventListener("visibilitychange", () => document.hidden && connection?.abort());
  for (;;) {
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    await follow((connection = new AbortController()), listener).catch(() => {});
    if (document.hidden) continue;
    listener.lost();
    await new Promise((later) => setTimeout(later, 1000));
  }
}
