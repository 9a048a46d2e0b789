// A request for approval. Its text is shown whole and plain, so that nothing can hide a part of what is approved.

/** @import { ApprovalRow } from "../../routes.js" */
import { h, redraw } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { action } from "./actions.js";
import { icon } from "./icons.js";
import { diffText, pill } from "./widgets.js";

const UNREAD_MS = 1000;

/** The requests on the screen, and whether they have stood as they are for long enough to be read. */
let shown = { ids: /** @type {string[]} */ ([]), isRead: false };

/** Start the wait anew if a request has come or gone, since another may have moved to where the next click lands. */
export function waitIfRequestsChanged() {
  const ids = [...document.querySelectorAll("[data-request]")].map((card) => card.getAttribute("data-request") ?? "");
  if (ids.join() === shown.ids.join()) return;
  const now = { ids, isRead: false };
  shown = now;
  setTimeout(() => {
    now.isRead = true;
    redraw();
  }, UNREAD_MS);
  redraw();
}

/** @param {ApprovalRow} request */
export function approvalCard({ id, agent, run, text, folder }) {
  const options = { disabled: !(shown.isRead && shown.ids.includes(id)) };
  const route = "/api/approvals/{id}";
  return h(
    "section.card.approval",
    { key: id, "data-request": id, "aria-label": `Request ${id}` },
    h(
      "div.row.wrap",
      icon("approval"),
      h("b", `${agent ?? "A script"} asks for approval`),
      h("span.faint", id),
      run && h("a.faint", { href: link("run", run) }, run),
    ),
    diffText(text),
    h(
      "div.row.wrap",
      action("Approve", route, { id, approved: true }, { ...options, kind: "primary" }),
      action("Deny", route, { id, approved: false }, options),
      folder && action(`Always allow ${folder}`, route, { id, approved: true, always: true }, options),
    ),
  );
}

/** @param {ApprovalRow} request @param {boolean} approved */
export const answeredCard = ({ id, agent, text }, approved) =>
  h(
    "details.tool.answered",
    { key: id },
    h(
      "summary",
      icon("approval"),
      h("b", `${agent ?? "A script"} asked`),
      h("code", text.split("\n", 1)),
      pill(approved ? "approved" : "denied"),
    ),
    diffText(text),
  );
