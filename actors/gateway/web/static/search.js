import { coalesced, get } from "./api.js";
import { avatar, empty, h, swap } from "./dom.js";
import { when } from "./format.js";
import { chatLink } from "./shell.js";

const hitCard = (hit) =>
  h(
    "a.card.hit",
    { href: `${chatLink(hit.session)}?at=${hit.seq}` },
    h("div.row", avatar(hit.agent), h("b", hit.role === "assistant" ? hit.agent : `To ${hit.agent}`), h("span.grow"), h("time.faint", when(hit.time))),
    h("p", hit.parts.map((part, index) => (index % 2 ? h("mark", part) : part))),
  );

export function search({ query, setup }) {
  const results = h("div.stack", { "aria-live": "polite" });
  const field = h("input.grow", { type: "search", "aria-label": "Search", placeholder: "Search all that was said", value: query.get("q"), "data-focus": true });
  const agent = h("select", { "aria-label": "Agent" }, h("option", { value: "" }, "All agents"), setup.agents.map((name) => h("option", { selected: name === query.get("agent") }, name)));
  const isPrivate = h("input", { type: "checkbox", checked: query.get("private") === "true" });
  async function load() {
    const asked = { q: field.value.trim(), agent: agent.value, private: isPrivate.checked };
    if (element.isConnected) history.replaceState(null, "", `#/search${asked.q ? `?${new URLSearchParams(asked)}` : ""}`);
    if (!asked.q) return swap(results, empty("Search every conversation", 'Words, "a phrase", a prefix*, OR and NOT all work.'));
    const hits = await get("/app/search", asked).catch((error) => error);
    swap(results, hits.length ? hits.map(hitCard) : empty(hits.message ?? "No message matches"));
  }
  const oninput = coalesced(load, 200);
  const form = h("form.row.wrap", { role: "search", oninput, onsubmit: (event) => event.preventDefault() }, field, agent, h("label.row.faint", isPrivate, "Private"));
  const element = h("div.page.narrow", form, results);
  return { title: "Search", element, load, follows: () => false, isStill: true };
}
