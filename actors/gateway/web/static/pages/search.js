// Searching all that was said and done.

/** @import { SearchHitCard, SearchPage } from "../../routes.js" */
/** @import { Place } from "../lib/router.js" */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalised, plural, when } from "../lib/format.js";
import { filtering, filteringCheck, link, page } from "../lib/router.js";
import { taskLink } from "../parts/text.js";
import { avatar, checkbox, empty, pager, select } from "../parts/widgets.js";
import { noteLink } from "./notes.js";
import { agentFilter, dayFilters, historyTabs, withWholeDays } from "./runs.js";

/** @type {Array<[string, string]>} */
const KINDS = [
  ["", "Anything"],
  ["message", "Messages"],
  ["task", "Tasks"],
  ["reply", "Replies to tasks"],
  ["error", "Errors"],
  ["command", "Commands"],
  ["file", "Changed files"],
  ["fact", "Facts"],
  ["note", "Notes"],
];

const LEFT_OUT = "Tick Private to search your own sessions and private conversations too.";

/** @param {SearchHitCard} hit */
function addressOf({ seq, kind, subject, agent, session, turn, words }) {
  if (session) return link("chat", session, { at: turn, hit: seq, words: JSON.stringify(words) });
  if (agent?.startsWith("me:")) return link("transcript", subject, { at: seq });
  if (kind === "task") return taskLink(subject ?? "");
  if (kind === "fact") return link("why", String(seq));
  return kind === "note" ? noteLink(subject ?? "") : link("run", subject, { at: seq });
}

/** @param {SearchHitCard} hit */
function headingOf({ kind, subject, agent, role }) {
  const name = agent?.replace("me:", "your own ");
  if (kind === "message") return role === "user" ? `To ${name}` : name;
  return `${capitalised(kind)} · ${[subject, kind !== "task" && name].filter(Boolean).join(" · ")}`;
}

/** @param {SearchHitCard} hit */
const hitCard = (hit) =>
  h(
    "a.card.hit",
    { key: hit.seq, href: addressOf(hit) },
    h("div.row", hit.agent && avatar(hit.agent), h("b.grow.line", headingOf(hit)), h("time.faint", when(hit.time))),
    h(
      "p",
      hit.parts.map((part, index) => (index % 2 ? h("mark", part) : part)),
    ),
  );

/** @param {Place} place */
export function search({ query }) {
  const coversPrivate = query.get("private") === "true" || query.get("agent") === "me";
  /** @param {SearchPage} found */
  const results = ({ hits, total, page_size: size }) => [
    h("p.faint", { role: "status" }, total > 0 && plural(total, "match", "matches")),
    total ? hits.map(hitCard) : empty("Nothing matches", coversPrivate ? "" : LEFT_OUT),
    pager(Number(query.get("offset")), size, total),
  ];
  /** @param {SearchPage | null} found */
  const view = (found) =>
    h(
      "div.page.narrow",
      historyTabs(),
      h(
        "div.row.wrap.filters",
        { role: "search" },
        h("input.whole", {
          ...filtering("q"),
          type: "search",
          "aria-label": "Search",
          placeholder: "Search all that was said and done",
          "data-focus": true,
        }),
        select({ ...filtering("kind"), "aria-label": "Kind" }, KINDS),
        agentFilter(["me", "Your own sessions"]),
        found &&
          select({ ...filtering("project"), "aria-label": "Project" }, [
            ["", "All projects"],
            ...Object.entries(found.projects),
          ]),
        dayFilters(),
        checkbox("Private", filteringCheck("private")),
      ),
      found
        ? results(found)
        : empty("Search messages, tasks, commands and files", 'Words, "a phrase", a prefix*, OR and NOT all work.'),
    );
  return page({
    title: "History",
    section: "runs",
    load: async () => (query.get("q")?.trim() ? get("/app/search", withWholeDays(query)) : null),
    view,
    follows: () => false,
    pauseMs: 150,
  });
}
