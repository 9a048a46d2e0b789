// What stands around every page: the navigation, the conversations, and any trouble.

/** @import { Icon } from "./parts/icons.js" */
import { hasAnyNews, latestChat, loadSessions, sessionList } from "./chat/sessions.js";
import { coalesced, get, signOut } from "./lib/api.js";
import { focusOnceDrawn, h, redraw } from "./lib/dom.js";
import { dropDrafts } from "./lib/drafts.js";
import { go, link, visit } from "./lib/router.js";
import { action, toast } from "./parts/actions.js";
import { waitIfRequestsChanged } from "./parts/approval.js";
import { icon, iconButton } from "./parts/icons.js";
import { sentence } from "./parts/text.js";
import { empty } from "./parts/widgets.js";

/** @type {Array<[Icon, string]>} */
const SECTIONS = [
  ["home", "Home"],
  ["chat", "Chat"],
  ["board", "Tasks"],
  ["runs", "History"],
  ["budget", "Budget"],
  ["agents", "Agents"],
];

let state = { paused: false, waiting: 0 };
let isLost = false;
let isDrawerOpen = false;
/** The visit whose data the document has had, and the one that it was last drawn for. */
const drawn = { loaded: /** @type {unknown} */ (null), shown: /** @type {unknown} */ (null) };

export const loadFrame = coalesced(async () => {
  try {
    [state] = await Promise.all([get("/app/state"), loadSessions()]);
  } catch {
    return; // the page, or the banner, says what is wrong
  }
  redraw();
}, 500);

/** @param {boolean} value */
export function showLost(value) {
  isLost = value;
}

/** @param {string} selector */
const focus = (selector) =>
  /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus({ preventScroll: true });

/** @param {boolean} isOpen */
function openDrawer(isOpen) {
  isDrawerOpen = isOpen;
  focusOnceDrawn(isOpen ? "aside button" : "header > .round", { preventScroll: true });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("fleetlog.theme", dataset.theme);
}

const leave = () => Promise.all([signOut(), dropDrafts()]);

const addressOf = (/** @type {string} */ name) => (name === "chat" ? latestChat() : link(name));

/** @param {[Icon, string]} section @param {number} index */
const sectionLink = ([name, label], index) =>
  h(
    "a",
    {
      href: addressOf(name),
      "aria-current": visit.page.section === name && "page",
      "aria-keyshortcuts": `Alt+${index + 1}`,
      title: `Alt+${index + 1}`,
    },
    icon(name),
    h("span", label),
    name === "home" && state.waiting > 0 && h("span.badge", state.waiting > 99 ? "99+" : state.waiting),
    name === "chat" && hasAnyNews() && h("span.news", h("span.unseen", "has news")),
  );

function banner() {
  if (isLost) return "The fleet cannot be reached. Trying again…";
  return (
    state.paused && [
      h("span.grow", "The fleet is paused. Messages and tasks are kept."),
      action("Resume", "/api/pause", { paused: false }, { done: loadFrame }),
    ]
  );
}

function content() {
  const { page, data, problem, name } = visit;
  const failure =
    problem &&
    (data === undefined ? empty("This cannot be shown", sentence(problem)) : h("p.problem.stale", sentence(problem)));
  /** @param {any} event */
  function onscroll(event) {
    visit.scrollTop = event.target.scrollTop;
  }
  return h(
    "div.view",
    { key: history.state?.entry, "data-loaded": data !== undefined && name, tabindex: -1, onscroll },
    failure,
    data !== undefined && page.view(data),
  );
}

export const shell = () =>
  h(
    "div.shell",
    { class: isDrawerOpen && "open" },
    h("button.skip", { onclick: () => focus(".view") }, "Skip to the page"),
    h("nav.pages", { "aria-label": "Pages" }, SECTIONS.map(sectionLink)),
    h(
      "aside",
      h("div.brand", h("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 }), "Fleetlog"),
      sessionList(),
      h(
        "div.foot.row",
        iconButton("theme", "Light or dark", { onclick: switchTheme }),
        iconButton("leave", "Sign out", { onclick: leave }),
      ),
    ),
    h("div.shade", { onclick: () => openDrawer(false) }),
    h(
      "main",
      h(
        "header",
        iconButton("menu", "Conversations", { "aria-expanded": `${isDrawerOpen}`, onclick: () => openDrawer(true) }),
        h("h1", visit.page.title),
        h("div.tools.row", visit.data !== undefined && visit.page.tools?.(visit.data)),
      ),
      h("div.banner.row", { role: "status" }, banner()),
      content(),
      toast(),
    ),
  );

/** Guard the approvals. On arriving at a page, put the keyboard there, and scroll to where it was left. */
export function afterDraw() {
  waitIfRequestsChanged();
  if (drawn.shown !== visit) {
    drawn.shown = visit;
    document.title = `${visit.page.title} · Fleetlog`;
    if (isDrawerOpen) redraw();
    isDrawerOpen = false;
    focus(".view");
  }
  if (visit.data === undefined) return;
  if (drawn.loaded !== visit) {
    drawn.loaded = visit;
    document.querySelector(".view")?.scrollTo(0, visit.scrollTop);
    if (matchMedia("(pointer: fine)").matches && document.activeElement?.matches(".view")) focus(".view [data-focus]");
  }
  visit.page.drawn?.();
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select");
  const section =
    event.altKey && !(isTyping && !/\d/.test(event.key)) && SECTIONS[Number(event.code.replace("Digit", "")) - 1];
  if (event.key === "Escape" && isDrawerOpen) openDrawer(false);
  else if (section) go(addressOf(section[0]));
  else if (event.key === "/" && !isTyping) go(link("search"));
  else return;
  event.preventDefault();
}
