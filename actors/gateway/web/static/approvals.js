import { act, get } from "./api.js";
import { empty, h, icon, swap } from "./dom.js";

/** The request is shown as plain text, so that nothing can hide a part of what is approved. */
export function approvalCard({ id, agent, run, text, folder }) {
  const button = (kind, label, body) => h(kind, { "data-key": `${id} ${label}`, onclick: () => act(`/api/approvals/${id}`, body) }, label);
  return h(
    "section.card.approval",
    { "aria-label": `Request ${id}` },
    h("div.row", icon("approvals"), h("b", `${agent ?? "A script"} asks for approval`), h("span.faint", id), run && h("a.faint", { href: `#/run/${run}` }, run)),
    h("pre", { tabindex: 0 }, text),
    h(
      "div.row.wrap",
      button("button.primary", "Approve", { approved: true }),
      folder && button("button", `Always allow ${folder}`, { approved: true, always: true }),
      button("button", "Deny", { approved: false }),
    ),
  );
}

export function approvals() {
  const element = h("div.page.narrow");
  let shown = null;
  async function load() {
    const waiting = await get("/api/approvals");
    if (shown === (shown = waiting.map((each) => each.id).join())) return;
    swap(element, waiting.length ? waiting.map(approvalCard) : empty("Nothing waits for you", "When an agent needs to go outside its work directory, it asks here."));
  }
  return { title: "Approvals", element, load, follows: (stream) => stream === "approvals", pauseMs: 100 };
}
