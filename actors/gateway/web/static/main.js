// Signing in, and showing the page that the address names.

import { coalesced, get, isSignedIn, signIn } from "./api.js";
import { approvals } from "./approvals.js";
import { board } from "./board.js";
import { budget } from "./budget.js";
import { chat } from "./chat.js";
import { empty, swap, toast } from "./dom.js";
import { fleet } from "./fleet.js";
import { useZone } from "./format.js";
import { listen } from "./live.js";
import { run, why } from "./run.js";
import { search } from "./search.js";
import { shell } from "./shell.js";
import { signInPage } from "./sign-in.js";

// A page gives its `title` and `element`, a `load` that draws it anew, and `follows`, which picks the streams it shows.
const PAGES = { chat, fleet, board, budget, search, approvals, run, why };

async function start() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  let problem = null;
  if (code) {
    history.replaceState(null, "", "/");
    await signIn(code).catch((error) => (problem = error.message));
  }
  if (!isSignedIn()) {
    addEventListener("hashchange", () => location.reload());
    return swap(document.body, signInPage(problem));
  }
  const setup = await get("/app/setup");
  useZone(setup.timezone);
  const frame = shell(setup);
  swap(document.body, frame.element);
  let page, reload;

  function route(event) {
    if (location.hash.startsWith("#code=")) return location.reload();
    const address = new URL(location.hash.slice(1) || "/", location.origin);
    const [, first, id] = address.pathname.split("/").map((part) => new URLSearchParams(`part=${part}`).get("part"));
    const name = Object.hasOwn(PAGES, first) ? first : setup.default ? "chat" : "fleet";
    const shown = (page = PAGES[name]({ id, query: address.searchParams, setup, frame }));
    let hasLoaded = false;
    reload = coalesced(async () => {
      try {
        await shown.load();
        hasLoaded = true;
        shown.element.dataset.loaded = name;
      } catch (error) {
        if (hasLoaded) frame.trouble(error.message);
        else if (shown === page) frame.show(name, { title: shown.title, element: empty("This cannot be shown", error.message) });
      }
    }, shown.pauseMs ?? 500);
    frame.show(name, shown, Boolean(event));
    reload();
  }

  addEventListener("hashchange", route);
  route();
  const everything = () => [frame.load(), page.element.isConnected ? reload() : route()];
  setInterval(() => document.hidden || page.isStill || everything(), 15e3); // time, and a process that ends, append nothing
  listen({
    ready: everything,
    lost: () => frame.trouble("The fleet cannot be reached. Trying again…"),
    delta: (signal) => page.delta?.(signal),
    async appended({ streams }) {
      if (streams.includes("settings")) useZone(Object.assign(setup, await get("/app/setup").catch(() => ({}))).timezone);
      if (streams.some((stream) => !stream.startsWith("run/"))) frame.load();
      if (streams.some((stream) => stream === "settings" || page.follows(stream))) reload();
    },
  });
}

document.documentElement.dataset.theme = localStorage.getItem("fleetlog.theme") ?? "";
start().catch((error) => {
  toast(error.message);
  setTimeout(() => location.reload(), 5000);
});
