// What stands around every page: the navigation, the conversations, and any trouble.

import { coalesced, forget, get, post } from "./api.js";
import { avatar, h, icon, iconButton, swap, toast } from "./dom.js";
import { ago } from "./format.js";

const PAGES = { chat: "Chat", fleet: "Fleet", board: "Board", budget: "Budget", search: "Search", approvals: "Approvals" };

export const chatLink = (session) => `#/chat/${encodeURIComponent(session).replaceAll("%40", "@")}`;

export const randomName = (bytes) => [...crypto.getRandomValues(new Uint8Array(bytes))].map((each) => each.toString(16).padStart(2, "0")).join("");

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("fleetlog.theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

export function shell(setup) {
  const badge = h("span.badge");
  const links = Object.entries(PAGES).map(([name, label], index) =>
    h("a", { href: `#/${name}`, "aria-keyshortcuts": `Alt+${index + 1}`, title: `Alt+${index + 1}` }, icon(name), h("span", label), name === "approvals" && badge),
  );
  const sessions = h("nav.sessions", { "aria-label": "Conversations" });
  const banner = h("div.banner", { role: "status" });
  const [heading, tools, view] = [h("h1"), h("div.tools"), h("div.view")];
  const main = h("main", { tabindex: -1 });
  const menu = iconButton("menu", "Conversations", () => drawer(true));
  const begin = () => (location.hash = chatLink(`${current?.split("@")[0] ?? setup.default}@chat-${randomName(4)}`));
  const side = h(
    "aside",
    { onclick: (event) => event.target.closest("a") && drawer(false) },
    h("div.brand", h("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 }), "Fleetlog"),
    h("div.label.row", "Conversations", iconButton("plus", "New conversation", () => setup.default && begin())),
    sessions,
    h("div.foot.row", iconButton("theme", "Light or dark", switchTheme), iconButton("leave", "Sign out", () => post("/app/sign-out").then(forget, (error) => toast(error.message)))),
  );
  main.append(h("header", menu, heading, tools), banner, view);
  const skip = h("button.skip", { onclick: () => (view.querySelector("textarea, input") ?? main).focus() }, "Skip to the page");
  const element = h("div.shell", skip, h("nav.pages", { "aria-label": "Pages" }, links), side, h("div.shade", { onclick: () => drawer(false) }), main);
  let [current, rows] = [null, []];

  function drawer(isOpen) {
    element.classList.toggle("open", isOpen);
    menu.setAttribute("aria-expanded", isOpen);
    if (isOpen) sessions.querySelector("a")?.focus();
  }

  function drawSessions() {
    const unused = setup.agents.filter((agent) => !rows.some((row) => row.id === `${agent}@main`));
    const all = [...rows, ...unused.map((agent) => ({ id: `${agent}@main`, agent, conversation: "main", title: "No message yet" }))];
    swap(
      sessions,
      all.map((row) =>
        h(
          "a",
          { href: chatLink(row.id), "aria-current": row.id === current && "page" },
          avatar(row.agent),
          h("span.name", row.agent, !/^(main|chat-\w+)$/.test(row.conversation) && h("span.faint", ` ${row.conversation}`)),
          h("time.faint", row.updatedAt && ago(row.updatedAt)),
          h("span.about", row.title || "A file"),
        ),
      ),
    );
  }

  const frame = {
    element,
    trouble: (text) => (banner.textContent = text),
    load: coalesced(async () => {
      try {
        const [found, state] = await Promise.all([get("/api/sessions", { limit: 60 }), get("/app/state")]);
        rows = found;
        badge.textContent = state.approvals || "";
        frame.trouble(state.paused ? "The fleet is paused. Messages are kept, and are answered once it is resumed." : "");
        drawSessions();
      } catch (error) {
        frame.trouble(error.message);
      }
    }, 500),
    show(name, page, takesFocus) {
      document.title = `${page.title} · Fleetlog`;
      heading.textContent = page.title;
      for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
      current = page.session ?? null;
      if (current) links[0].href = chatLink(current);
      if (current) links[0].ariaCurrent = "page";
      swap(tools, page.tools);
      swap(view, page.element);
      drawSessions();
      drawer(false);
      const field = matchMedia("(pointer: fine)").matches && view.querySelector("[data-focus]");
      if (field || takesFocus) (field || main).focus();
    },
  };

  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("input, textarea, select");
    const link = event.altKey && !(isTyping && !/\d/.test(event.key)) && links[Number(event.code.replace("Digit", "")) - 1];
    if (event.key === "Escape" && element.classList.contains("open")) [drawer(false), menu.focus()];
    else if (link) link.click();
    else if (event.key === "/" && !isTyping) location.hash = "#/search";
    else return;
    event.preventDefault();
  });
  return frame;
}
