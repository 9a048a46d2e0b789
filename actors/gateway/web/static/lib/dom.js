// Describing elements, and bringing the document in line with a description. A string is only ever added as text.
// An element that is described again stays, and so do its scroll position, its focus and any selection in it.

const SVG = "http://www.w3.org/2000/svg";

/**
 * @typedef {Described | string | number | boolean | null | undefined | Children} Child
 * @typedef {Child[]} Children
 * @typedef {{[name: `on${string}`]: ((event: any) => unknown) | undefined, [name: string]: unknown}} Attributes
 */

export class Described {
  /** @param {string} tag @param {Attributes} attributes @param {Children} children */
  constructor(tag, attributes, children) {
    this.tag = tag;
    this.attributes = attributes;
    this.children = children;
  }
}

/**
 * Describe an element: `h("a.button", { href }, "text")`. A `key` tells it from its siblings in a list.
 * @param {string} selector @param {Attributes | Child} [first] @param {Children} rest
 */
export function h(selector, first, ...rest) {
  const [tag = "div", ...classes] = selector.split(".");
  const hasAttributes = first?.constructor === Object;
  const given = /** @type {Attributes} */ (hasAttributes ? first : {});
  const attributes = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") || null };
  return new Described(tag, attributes, hasAttributes ? rest : [/** @type {Child} */ (first), ...rest]);
}

/** @type {WeakMap<Node, {key: string, as?: Described}>} */
const drawn = new WeakMap();
const app = { view: /** @returns {Child} */ () => null, after() {}, onError: console.error, isDue: false };

/**
 * Draw a view into the body, now and after every event. `after` runs once the document has changed.
 * @param {Pick<typeof app, "view" | "after" | "onError">} parts
 */
export function mount(parts) {
  Object.assign(app, parts);
  redraw();
}

export function redraw() {
  if (app.isDue) return;
  app.isDue = true;
  queueMicrotask(() => {
    app.isDue = false;
    drawChildren(document.body, [app.view()]);
    app.after();
  });
}

/**
 * Draw, and then focus an element before the next key is handled. A timer would let that key come first.
 * @param {string} selector @param {FocusOptions} [options]
 */
export function focusOnceDrawn(selector, options) {
  redraw();
  queueMicrotask(() => /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus(options));
}

/**
 * Yield each child with a key that says where it stands, so that a sibling that comes or goes does not displace it.
 * @param {Children} children @returns {Generator<[string, Described | string]>}
 */
function* keyed(children, path = "") {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}.`);
    else if (child instanceof Described) yield [`${path}${child.attributes.key ?? index} ${child.tag}`, child];
    else if (typeof child === "number" || (typeof child === "string" && child)) yield [`${path}${index}`, `${child}`];
  }
}

/** @param {Element} parent @param {Children} children */
function drawChildren(parent, children) {
  const wanted = new Map(keyed(children));
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (key && wanted.has(key)) kept.set(key, node);
    else if (key) node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Described) drawElement(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
    drawn.set(node, { key, as: child instanceof Described ? child : undefined });
  }
}

/** @param {Element} parent @param {Described | string} child */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/** @param {HTMLElement} element @param {Described} described */
function drawElement(element, described) {
  const before = drawn.get(element)?.as;
  if (before === described) return;
  const { key, value, checked, ...attributes } = described.attributes;
  for (const name of Object.keys({ ...before?.attributes, ...attributes })) {
    const isOwn = !["key", "value", "checked"].includes(name);
    if (isOwn && attributes[name] !== before?.attributes[name]) setAttribute(element, name, attributes[name]);
  }
  drawChildren(element, described.children);
  const field = /** @type {HTMLInputElement} */ (element);
  if (value !== undefined && field.value !== `${value}`) field.value = `${value}`;
  if (checked !== undefined) field.checked = Boolean(checked);
}

/** @param {HTMLElement} element @param {string} name @param {unknown} value */
function setAttribute(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, typeof value === "function" ? redrawing(value) : null);
  else if (name === "style")
    for (const [key, text] of Object.entries(value ?? {})) element.style.setProperty(key, text);
  else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : `${value}`);
}

/** Wrap a handler, so that the page is drawn again as it starts and as it ends. @param {Function} handler */
const redrawing =
  (handler) =>
  async (/** @type {unknown} */ event = null) => {
    redraw();
    try {
      await handler(event);
    } catch (error) {
      app.onError(error);
    }
    redraw();
  };

/**
 * Describe each object once, so that drawing it again costs nothing.
 * @template {object} T @param {(source: T) => Child} describe @returns {(source: T) => Child}
 */
export function once(describe) {
  const known = new WeakMap();
  return (source) => known.get(source) ?? known.set(source, describe(source)).get(source);
}
