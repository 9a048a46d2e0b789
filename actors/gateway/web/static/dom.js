// Building elements. A string is only ever added as text.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("a.button.quiet", {href}, "text")`. The attributes can be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = fill(document.createElement(tag), attributes, rest);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

/** Replace the children, and keep the keyboard's place among them. */
export function swap(parent, ...children) {
  const keyOf = (element) => element.dataset?.key ?? element.getAttribute("href");
  const key = parent.contains(document.activeElement) && keyOf(document.activeElement);
  parent.replaceChildren(...present(children));
  if (key) [...parent.querySelectorAll("[data-key], [href]")].find((each) => keyOf(each) === key)?.focus({ preventScroll: true });
}

/** The server's tree of a Markdown text. */
export function markdown(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...children] = node;
  const extra = { a: { target: "_blank", rel: "noopener noreferrer" }, pre: { tabindex: 0 }, table: { tabindex: 0 } };
  return h(tag, { ...attributes, ...extra[tag] }, children.map(markdown));
}

const ICONS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  fleet: "M3 12h4l3-7 4 14 3-7h4",
  board: "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z",
  budget: "M4 4v16h16M8 15l4-5 3 3 5-7",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  approvals: "M12 3l7 3v6c0 4-3 7-7 9-4-2-7-5-7-9V6zM9 12l2 2 4-4",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  image: "M4 5h16v14H4zM4 16l5-5 4 4 3-2 4 3M15.5 9h.01",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  theme: "M12 4a8 8 0 1 0 8 8 6 6 0 0 1-8-8z",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M9 12h10",
  play: "M8 5v14l11-7z",
  pause: "M8 5v14M16 5v14",
};

export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const iconButton = (name, label, onclick) => h("button.round", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

const TONES = {
  ok: "good", working: "busy", running: "busy", claimed: "busy", starting: "warn", waiting: "warn", suspended: "warn", high: "warn",
  bypass: "warn", idle: "good", asleep: "", stopped: "", contained: "", plan: "busy", low: "", medium: "",
};

/** A state in its colour. One that is not listed is a failure. */
export const pill = (state, tone = TONES[state] ?? "bad") => h("span", { class: `pill ${tone}` }, state);

/** A sentence of the server's, whose commands are between backticks. */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const avatar = (name) =>
  h("span.avatar", { "aria-hidden": "true", style: { "--hue": [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7) } }, name[0].toUpperCase());

export const empty = (title, hint) => h("div.empty", h("strong", title), hint && h("p", hint));

export function toast(text, shownMs = 8000) {
  const shown = h("div.toast", { role: "alert" }, text);
  document.querySelector(".toast")?.remove();
  document.body.append(shown);
  setTimeout(() => shown.remove(), shownMs);
}
