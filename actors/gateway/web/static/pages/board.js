// The board: the first tasks of each lane, or one lane page by page, and Linear's issues.

/** @import { BoardPage, IssueStatusRow, TaskChoices, TaskRow } from "../../routes.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Place } from "../lib/router.js" */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { age, cost, when, whole } from "../lib/format.js";
import { filtering, filteringCheck, here, link, page } from "../lib/router.js";
import { action, submit } from "../parts/actions.js";
import { icon } from "../parts/icons.js";
import { pastControl, pastLink } from "../parts/past.js";
import {
  ANY_AGENT,
  holdupText,
  listName,
  listOptions,
  retryButton,
  stopButton,
  whyWaiting,
} from "../parts/task-parts.js";
import { sentence, taskLink } from "../parts/text.js";
import { avatar, checkbox, empty, form, pager, pill, select, tabs } from "../parts/widgets.js";

/** @typedef {keyof BoardPage["counts"]} Lane */
/** @type {Array<[Lane, string]>} */
const LANES = [
  ["stuck", "Stuck"],
  ["claimed", "Working"],
  ["open", "Queued"],
  ["done", "Done"],
];
const FILES_SHOWN = 4;

const holder = (/** @type {string} */ name) => [
  name !== ANY_AGENT && avatar(name),
  h("span.faint.line", listName(name)),
];

/** @param {string} id @param {string} title @param {Child} marks @param {Child[]} rest */
const card = (id, title, marks, ...rest) =>
  h(
    "article.card.task",
    { key: id },
    h("div.row.wrap", h("span.id.grow", id), marks),
    h("a.title", { href: taskLink(id) }, title),
    rest,
  );

/** @param {TaskRow} task */
function buttons({ id, status, starred, claim, question, trouble, change }) {
  if (status === "done") return change?.status === "waiting" && h("a.button", { href: link("review", id) }, "Review");
  const star = action(
    icon("star"),
    "/api/tasks/{id}",
    { id, starred: !starred },
    { kind: `round${starred ? " starred" : ""}`, name: `${starred ? "Unstar" : "Star"} ${id}` },
  );
  if (status === "claimed") return stopButton(id, claim);
  return [question ? h("a.button", { href: taskLink(id) }, "Answer") : trouble && retryButton(id, status), star];
}

/** @param {TaskRow} task @param {boolean} isPast */
function taskCard(task, isPast) {
  const { files, agent, change, completed } = task;
  const chip = (/** @type {string} */ file) =>
    h(
      "span.chip",
      { class: agent && "locked", title: agent ? `Locked: ${file}` : file },
      agent && icon("lock"),
      h("span.line", file),
    );
  return card(
    task.id,
    task.title,
    [
      task.status === "parked" && pill("parked"),
      isPast && task.starred && pill("starred", "warn"),
      task.priority !== "unset" && pill(task.priority),
      task.repeat && pill(task.repeat, "plain"),
      change && change.status !== "waiting" && pill(change.status),
    ],
    whyWaiting(task),
    !completed &&
      h(
        "div.chips",
        files.slice(0, FILES_SHOWN).map(chip),
        files.length > FILES_SHOWN && h("span.chip", `+${files.length - FILES_SHOWN}`),
      ),
    h(
      "div.row",
      holder(agent ?? task.list),
      h(
        "span.faint.grow.line",
        [completed && when(completed), task.cost_usd !== null && cost(task)]
          .filter(Boolean)
          .map((each) => ` · ${each}`),
      ),
      !isPast && buttons(task),
    ),
  );
}

/** @param {IssueStatusRow} issue */
const issueCard = (issue) =>
  card(
    issue.identifier,
    issue.title,
    [issue.running && pill("running"), issue.pull && pill(issue.pull, "plain")],
    issue.holdup && h("p.faint", holdupText(issue.holdup)),
    issue.waits_for && h("p.faint", `Waits for ${issue.waits_for}`),
    h(
      "div.row",
      holder(issue.agent),
      h("span.faint", ` · ${age(issue.since)}`, issue.cost_usd !== null && ` · ${cost(issue)}`),
    ),
  );

/** @param {string} name @param {number} count @param {Child} cards */
const lane = (name, count, cards) =>
  h(
    "section.lane",
    { "aria-label": name, class: !count && "vacant" },
    h("h2.label", name, ` · ${whole(count)}`),
    cards,
  );

/** @param {BoardPage} found */
function linear({ issues, columns, linear_problems: problems }) {
  const inColumn = (/** @type {string} */ name) =>
    issues.filter((issue) => issue.state.toLowerCase() === name.toLowerCase());
  return (
    columns.length > 0 && [
      h("h2", "Linear"),
      problems.map((problem) => h("p.problem", "These issues may be out of date. ", sentence(problem))),
      h(
        "div.lanes",
        columns.map((name) => lane(name, inColumn(name).length, inColumn(name).map(issueCard))),
      ),
    ]
  );
}

/** @param {TaskChoices} choices */
function quickAdd({ lists }) {
  const draft = new Draft("board/add", { title: "" });
  const choice = new Draft("board/list", { list: ANY_AGENT });
  return form(
    ".row.wrap.quick",
    () => submit(draft, "/app/board", { ...draft.values, ...choice.values }),
    h("input", {
      ...draft.bind("title"),
      "aria-label": "New task",
      placeholder: "Add a task: Ship it tomorrow 9am",
      required: true,
    }),
    select({ ...choice.bind("list"), "aria-label": "For whom" }, listOptions(lists)),
    h("button.primary", { disabled: draft.isSending }, "Add"),
  );
}

/** @param {TaskChoices} choices */
const filters = ({ lists, projects }) =>
  h(
    "div.row.wrap.filters",
    { role: "search" },
    h("input", { ...filtering("q"), type: "search", "aria-label": "Find a task", placeholder: "Find a task" }),
    select({ ...filtering("list"), "aria-label": "List" }, [["", "All lists"], ...listOptions(lists)]),
    Object.keys(projects).length > 1 &&
      select({ ...filtering("project"), "aria-label": "Project" }, [["", "All projects"], ...Object.entries(projects)]),
    checkbox("Starred", filteringCheck("starred")),
  );

/** @param {Place} place */
export function board({ query }) {
  const load = () => Promise.all([get("/app/board", Object.fromEntries(query)), get("/app/task-choices")]);

  /** @param {Awaited<ReturnType<typeof load>>} loaded */
  function view([found, choices]) {
    const { lanes, counts, page_size: size } = found;
    const chosen = LANES.find(([name]) => name === query.get("lane"))?.[0];
    const isPast = Boolean(query.get("at"));
    const cards = (/** @type {Lane} */ name) => lanes[name].map((task) => taskCard(task, isPast));
    const address = (/** @type {Lane | null} */ name) => here({ lane: name, offset: null });
    const rest = (/** @type {Lane} */ name) =>
      counts[name] > size && h("a.button", { href: address(name) }, `All ${whole(counts[name])}`);
    return h(
      "div.page",
      isPast ? pastControl() : quickAdd(choices),
      h(
        "div.row.wrap.apart",
        tabs("Lanes", [
          ["All", address(null), !chosen],
          ...LANES.map(
            ([name, label]) =>
              /** @type {[Child, string, boolean]} */ ([
                [label, h("span.faint", ` ${whole(counts[name])}`)],
                address(name),
                name === chosen,
              ]),
          ),
        ]),
        filters(choices),
      ),
      chosen
        ? [
            h("div.cards", cards(chosen)),
            !counts[chosen] && h("p.faint", "No task is here."),
            pager(Number(query.get("offset")), size, counts[chosen]),
          ]
        : [
            h(
              "div.lanes",
              LANES.map(([name, label]) => lane(label, counts[name], [cards(name), rest(name)])),
            ),
            !Object.values(counts).some(Boolean) &&
              ([...query.values()].some(Boolean)
                ? empty("No task matches")
                : empty("There is no task yet", "An agent takes one when it is free, and inside the budget.")),
            linear(found),
          ],
    );
  }

  return page({
    title: "Tasks",
    section: "board",
    load,
    view,
    tools: () => [pastLink(), h("a.button", { href: link("edit") }, icon("plus"), "New task")],
    follows: (stream) => !query.get("at") && ["board", "linear", "budget", "control"].includes(stream),
    pauseMs: 150,
  });
}
