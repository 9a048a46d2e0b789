// One task: its state and buttons, its notes, its reply, its change, its runs and its causes.

/** @import { TaskChoices, TaskDetailsPage, TaskWithRuns } from "../../routes.js" */
/** @import { Place } from "../lib/router.js" */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { compact, cost, money, when } from "../lib/format.js";
import { link, page } from "../lib/router.js";
import { action, submit } from "../parts/actions.js";
import { causes } from "../parts/causes.js";
import { icon } from "../parts/icons.js";
import {
  changeSize,
  listName,
  listOptions,
  retryButton,
  stopButton,
  tellForm,
  testsPill,
  whyWaiting,
} from "../parts/task-parts.js";
import { prose, sentence, taskLink } from "../parts/text.js";
import { facts, form, pill, select, table } from "../parts/widgets.js";
import { outcomePill } from "./runs.js";

const RUNS_SHOWN = 10;

/** @param {TaskWithRuns} task */
function buttons(task) {
  const { id, title, status, starred, claim, due, rest_until: rests, runs } = task;
  const expect = { status };
  const isRunning = runs.some((run) => run.outcome === "running" && run.task === id);
  const isResting = status === "open" && rests && new Date(rests) > new Date();
  const isEarly = status === "open" && due && new Date(due) > new Date() && !task.repeat && !task.is_reminder;
  const remove = action(
    "Remove",
    "/api/tasks/{id}/remove",
    { id, expect },
    { kind: "danger", confirm: `Remove ${id}, “${title.slice(0, 200)}”?`, next: () => link("board") },
  );
  if (status === "done") return remove;
  return [
    status === "claimed" && (isRunning ? stopButton(id, claim) : retryButton(id, status, "Release")),
    (status === "parked" || isResting) && retryButton(id, status),
    isEarly && action("Run now", "/api/tasks/{id}/now", { id, expect: { status, due } }),
    action(
      [icon("star"), starred ? "Unstar" : "Star"],
      "/api/tasks/{id}",
      { id, starred: !starred },
      { kind: starred ? "starred" : "" },
    ),
    h("a.button", { href: link("edit", id) }, "Edit"),
    action("Mark done", "/api/tasks/{id}/done", { id, expect }, { confirm: `Mark ${id} as done, as it is?` }),
    remove,
  ];
}

/** @param {TaskWithRuns} task @param {TaskChoices} choices */
function reassignForm(task, { lists }) {
  const draft = new Draft(`reassign/${task.id}`, { list: task.list }, task);
  return form(
    ".row",
    () => submit(draft, "/api/tasks/{id}", { id: task.id, ...draft.edits, expect: draft.expect }),
    select({ ...draft.bind("list"), "aria-label": "For whom" }, listOptions(lists)),
    draft.isEdited && h("button.primary", "Reassign"),
  );
}

/** @param {TaskWithRuns} task @param {TaskChoices} choices */
const details = (task, choices) =>
  facts([
    ["For", task.completed ? listName(task.list) : reassignForm(task, choices)],
    ["Project", choices.projects[task.project] ?? task.project],
    ["Branch", task.in_place ? "None: it works in the checkout" : task.branch],
    ["Due", task.due && when(task.due)],
    ["Repeats", task.repeat && `${task.repeat}${task.from_completion ? ", from each completion" : ""}`],
    ["After", task.after.length > 0 && task.after.map((id) => [h("a", { href: taskLink(id) }, id), " "])],
    ["Files", task.files.join(", ")],
    ["Tags", task.tags.join(", ")],
    ["Model", task.model],
    ["Script", task.script],
    [
      "Caps",
      [task.max_usd && money(task.max_usd), task.max_tokens && `${compact(task.max_tokens)} tokens`]
        .filter(Boolean)
        .join(", "),
    ],
    ["Part of", task.workflow && h("a", { href: link("why", task.workflow) }, task.workflow)],
    ["Reports to", task.reports_to && h("a", { href: link("chat", task.reports_to) }, task.reports_to)],
    ["Added", when(task.created)],
    ["Done", task.completed && when(task.completed)],
    ["Cost", task.cost_usd !== null && cost(task)],
  ]);

/** @param {TaskWithRuns} task */
const changeCard = ({ id, change, kept }) =>
  (change || kept.length > 0) &&
  h(
    "section.card",
    h("h2", "Change"),
    change &&
      h(
        "div.row.wrap",
        pill(change.status),
        changeSize(change),
        testsPill(change),
        h("span.grow"),
        h(
          "a.button",
          { href: link("review", id), class: change.status === "waiting" && "primary" },
          change.status === "waiting" ? "Review" : "See the diff",
        ),
      ),
    kept.map((line) => h("p.faint", line)),
  );

/** @param {TaskWithRuns} task */
const remarks = ({ id, status, script, is_reminder: isReminder, question, remarks: told }) => [
  told.map(({ text, question: asked, heard_by: heard }) =>
    h(
      "div.remark",
      asked && h("p.faint", asked),
      h("p.notes", text),
      h("span.faint", heard ? sentence(`Heard by ${heard}`) : "Not heard yet"),
    ),
  ),
  status !== "done" && !script && !isReminder && tellForm(id, question),
];

/** @param {TaskWithRuns} task */
const runList = ({ id, runs }) =>
  runs.length > 0 && [
    table(
      [
        ["Run", (run) => h("a", { href: link("run", run.id) }, run.id)],
        ["Agent", (run) => run.agent, "wide"],
        ["Outcome", outcomePill],
        ["Started", (run) => when(run.started), "grow"],
        ["Cost", cost, "number"],
      ],
      runs.slice(0, RUNS_SHOWN),
    ),
    runs.length > RUNS_SHOWN &&
      h("a.button.more", { href: link("runs", null, { task: id }) }, `All ${runs.length} runs`),
  ];

/** @param {[TaskDetailsPage, TaskChoices]} loaded */
const view = ([{ task, reply, why }, choices]) =>
  h(
    "div.page",
    h(
      "section.card.lead",
      h(
        "div.row.wrap",
        pill(task.status === "claimed" ? "working" : task.status),
        task.agent && h("span.faint", task.agent),
        task.priority !== "unset" && pill(task.priority),
      ),
      h("h2.notes", task.title),
      whyWaiting(task),
      remarks(task),
      h("div.row.wrap", buttons(task)),
    ),
    h(
      "div.split",
      h(
        "div.stack",
        changeCard(task),
        reply && h("section.card", h("h2", "Reply"), prose(reply)),
        task.notes && h("section.card", h("h2", "Notes"), h("p.notes", task.notes)),
        task.criteria.length > 0 &&
          h(
            "section.card",
            h("h2", "Done when"),
            h(
              "div.prose",
              h(
                "ul",
                task.criteria.map((line) => h("li", line)),
              ),
            ),
          ),
        runList(task),
        h("section.card", details(task, choices)),
      ),
      causes(why),
    ),
  );

/** @param {Place} place */
export const task = ({ id }) =>
  page({
    title: `Task ${id}`,
    section: "board",
    load: () => Promise.all([get("/app/task/{id}", { id }), get("/app/task-choices")]),
    view,
    follows: (stream) => !stream.startsWith("run/"),
  });
