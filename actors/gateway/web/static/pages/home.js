// The page for someone who walked away: what needs them, what was done, and what goes on now.

/** @import { BudgetHold, ChangeRow, DoneTask, OpenWork, Overview, WaitingTask } from "../../routes.js" */
/** @import { Child } from "../lib/dom.js" */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cost, plural, when, whole } from "../lib/format.js";
import { streamedBy } from "../lib/live.js";
import { link, page, setup } from "../lib/router.js";
import { action } from "../parts/actions.js";
import { approvalCard } from "../parts/approval.js";
import { icon } from "../parts/icons.js";
import { changeSize, retryButton, stopButton, tellForm, testsPill } from "../parts/task-parts.js";
import { sentence, taskLink } from "../parts/text.js";
import { avatar, pill } from "../parts/widgets.js";
import { firstAgent } from "./agent.js";

const LOOKS = "fleetlog.looks";
const AWAY_MS = 30 * 60e3;
const SHOWN = 5;

/** Return when the look before this one ended. Looks that are minutes apart are one, so a reload hides nothing. */
function lastLook() {
  const now = Date.now();
  const { since, seen } = JSON.parse(localStorage.getItem(LOOKS) ?? "null") ?? { since: now - 86400e3, seen: now };
  return now - seen > AWAY_MS ? seen : since;
}

async function load() {
  const since = lastLook();
  const found = await get("/api/overview", { since: new Date(since).toISOString() });
  if (!document.hidden) localStorage.setItem(LOOKS, JSON.stringify({ since, seen: Date.now() }));
  return found;
}

/** @param {string} key @param {Child} heading @param {Child} details @param {Child} [buttons] */
const item = (key, heading, details, buttons) =>
  h("li", { key }, h("div.grow", h("div.heading", heading), details), buttons && h("div.row", buttons));

/** @param {string} id @param {string} title */
const titled = (id, title, href = taskLink(id)) => h("a", { href }, h("span.id", id), " ", title);

/** @param {WaitingTask} asking */
const question = ({ task, title, text }) =>
  item(task, titled(task, title), [h("p.question", text), tellForm(task, text)]);

/** @param {ChangeRow} row */
const change = (row) =>
  item(
    row.task,
    titled(row.task, row.title, link("review", row.task)),
    h("div.row.wrap.faint", row.agent, changeSize(row), testsPill(row), row.hold && pill("held")),
    h("a.button.primary", { href: link("review", row.task), "aria-label": `Review ${row.task}` }, "Review"),
  );

/** @param {WaitingTask} stuck */
const parked = ({ task, title, text }) =>
  item(task, titled(task, title), h("p.trouble", sentence(text)), retryButton(task, "parked"));

/** @param {BudgetHold} hold */
const held = ({ kind, subject, reason, until }) =>
  item(
    subject,
    null,
    h("p", sentence(reason), until && ` It lifts ${when(until)}.`),
    kind === "cap" && until && h("a.button", { href: link("budget", null, { caps: true }) }, "Raise the cap"),
  );

/** @param {DoneTask} task */
const done = ({ task, title, agent, time, summary, discarded, ...spent }) =>
  item(task, titled(task, title), [
    discarded ? h("p", pill("discarded"), " Its change was not merged.") : summary && h("p.brief", summary),
    h("p.faint", `${agent} · ${when(time)}`, spent.cost_usd !== null && ` · ${cost(spent)}`),
  ]);

/** @param {OpenWork} work */
const working = ({ agent, run, title, task, claim, session }) =>
  h(
    "li",
    { key: run },
    avatar(agent),
    h(
      "div.grow",
      h("div.heading", task ? titled(task, title) : h("a", { href: link("chat", session) }, title || "A file")),
      h(
        "p.faint.line",
        `${agent} · `,
        h("a", { href: link("run", run) }, run),
        " ",
        streamedBy(run).pop()?.[1].slice(-140),
      ),
    ),
    task
      ? stopButton(task, claim)
      : action(
          [icon("stop"), "Stop"],
          "/api/sessions/{id}/stop",
          { id: session ?? "" },
          { kind: "stop", name: `Stop ${agent}` },
        ),
  );

/** A list whose later rows are behind a click. @param {string} name @param {Child[]} items @param {Child} [more] */
const group = (name, items, count = items.length, more = null) =>
  count > 0 &&
  h(
    "section.card.group",
    { "aria-label": name },
    h("h3.label", name, count > 1 && ` · ${whole(count)}`),
    h("ul.items", items.slice(0, SHOWN)),
    count > SHOWN &&
      h(
        "details",
        h("summary", `${whole(count - SHOWN)} more`),
        h("ul.items", items.slice(SHOWN)),
        count > items.length && more,
      ),
  );

/** @param {Overview} found */
function needsYou(found) {
  const all = (/** @type {string} */ lane) =>
    h("a.button.more", { href: link("board", null, { lane }) }, "All of them");
  const trouble = [
    ...found.holds.map(held),
    ...found.problems.map((text) => item(text, null, h("p.trouble", sentence(text)))),
  ];
  const parts = [
    found.approvals.length > 0 && found.approvals.map(approvalCard),
    group("Questions", found.questions.map(question)),
    group("Changes to review", found.changes.map(change), found.changes_count, all("done")),
    group("Parked", found.parked.map(parked), found.parked_count, all("stuck")),
    group("Trouble", trouble),
  ];
  return parts.some(Boolean) ? parts : h("p.card.calm", icon("check"), "Nothing needs you.");
}

/** @param {Overview} found */
function sinceThen({ since, spent, done: tasks, done_count: count }) {
  const runs = (/** @type {string | null} */ outcome) => link("runs", null, { since, outcome });
  return [
    h("h2", `Since ${when(since)}`),
    h(
      "div.card.tally",
      h(
        "a",
        { href: link("board", null, { lane: "done" }) },
        h("strong", whole(count)),
        count === 1 ? "task done" : "tasks done",
      ),
      h("a", { href: runs(null) }, h("strong", whole(spent.runs)), spent.runs === 1 ? "run" : "runs"),
      spent.failed > 0 && h("a.bad", { href: runs("failed") }, h("strong", whole(spent.failed)), "failed"),
      h(
        "a",
        { href: link("budget") },
        h("strong", spent.runs ? cost(spent).split(" ")[0] : "$0.00"),
        cost(spent).replace(/^\S+ ?/, "") || "spent",
      ),
    ),
    group(
      "Done",
      tasks.map(done),
      count,
      h("a.button.more", { href: link("board", null, { lane: "done" }) }, "All of them"),
    ),
  ];
}

/** @param {Overview} found */
const now = ({ working: work, open_tasks: open }) => [
  h("h2", "Now"),
  h(
    "section.card.group",
    { "aria-label": "Working" },
    work.length ? h("ul.items", work.map(working)) : h("p.faint", "No agent is working."),
    h(
      "div.row.wrap.end",
      h("a.grow", { href: link("board") }, plural(open, "open task")),
      h("a.button", { href: link("edit") }, icon("plus"), "New task"),
    ),
  ),
];

export function home() {
  if (!setup.default) return firstAgent();
  return page({
    title: "Home",
    section: "home",
    load,
    view: (found) =>
      h(
        "div.page.home",
        h("div.stack", h("h2", "Needs you"), needsYou(found)),
        h("div.stack", sinceThen(found), now(found)),
      ),
    tools: ({ paused }) =>
      !paused && action([icon("pause"), "Pause"], "/api/pause", { paused: true }, { name: "Pause the fleet" }),
    follows: (stream) => !stream.startsWith("run/"),
  });
}
