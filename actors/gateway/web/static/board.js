import { act, get } from "./api.js";
import { avatar, h, icon, pill, swap } from "./dom.js";
import { ago, money, when } from "./format.js";

const COLUMNS = {
  Ready: (task) => task.status === "open" && !task.holdup,
  Waiting: (task) => task.status === "open" && task.holdup,
  Claimed: (task) => task.status === "claimed",
  Parked: (task) => task.status === "parked",
};

const holdup = (found) => found && h("p.faint", found.reason, found.until && `, until ${when(found.until)}`);
const holder = (name) => (name === "_team" ? h("span.faint", "any agent") : [avatar(name), h("span.faint", name)]);

const card = (id, title, marks, ...rest) =>
  h("a.card.task", { href: `#/why/${encodeURIComponent(id)}` }, h("div.row", h("span.id.grow", id), marks), h("div.title", title), rest);

const taskCard = (task) =>
  card(
    task.id,
    task.title,
    [task.starred && pill("starred", "warn"), task.priority !== "unset" && pill(task.priority), task.repeat && pill(task.repeat, "")],
    task.question ? h("p.question", task.question) : task.status === "parked" ? h("p.faint", task.trouble) : holdup(task.holdup),
    task.files.length > 0 && h("div.chips", task.files.slice(0, 6).map((file) => h("span", { class: task.agent ? "chip locked" : "chip", title: task.agent && "Locked" }, task.agent && icon("lock"), file)), task.files.length > 6 && h("span.chip", `+${task.files.length - 6}`)),
    h("div.row", holder(task.agent ?? task.list), h("span.grow"), task.cost_usd != null && h("span.faint", money(task.cost_usd))),
  );

/** A line to a task. It outlives a redraw of the board, so that what is being typed stays. */
function tellForm(id, answers) {
  const verb = answers ? "Answer" : "Tell";
  const field = h("input.grow", { "aria-label": `${verb} ${id}`, "data-key": `tell ${id}`, required: true });
  async function onsubmit(event) {
    event.preventDefault();
    if (await act(`/app/tell/${encodeURIComponent(id)}`, { text: field.value, answers })) field.value = "";
  }
  return h("details.tell", { open: answers }, h("summary.faint", `${verb} ${id}`), h("form.row", { onsubmit }, field, h("button", "Send")));
}

const issueCard = (issue) =>
  card(
    issue.identifier,
    issue.title,
    [issue.running && pill("running"), issue.pull && pill(issue.pull, "")],
    holdup(issue.holdup),
    h("div.row", holder(issue.agent), h("span.grow"), h("span.faint", ago(issue.since), issue.cost_usd != null && ` · ${money(issue.cost_usd)}`)),
  );

const column = (name, cards) => h("section.lane", { "aria-label": name }, h("div.label", name, h("span.faint", ` ${cards.length}`)), cards);

export function board() {
  const lanes = h("div");
  const title = h("input.grow", { "aria-label": "New task", placeholder: "Add a task", required: true });
  const list = h("select", { "aria-label": "For whom" });
  const forms = new Map();
  function withForm(task) {
    const key = `${task.id} ${Boolean(task.question)}`;
    if (!forms.has(key)) forms.set(key, tellForm(task.id, Boolean(task.question)));
    return [taskCard(task), !task.script && forms.get(key)];
  }
  async function onsubmit(event) {
    event.preventDefault();
    if (await act("/app/task", { title: title.value, list: list.value })) title.value = "";
  }
  async function load() {
    const { tasks, more, lists, issues, columns, linear } = await get("/app/board");
    if (list.length !== lists.length) swap(list, lists.map((name) => h("option", { value: name, selected: name === "_team" }, name === "_team" ? "Any agent" : name)));
    const isIn = (name) => (issue) => issue.state.toLowerCase() === name.toLowerCase();
    swap(
      lanes,
      h("div.lanes", Object.entries(COLUMNS).map(([name, fits]) => column(name, tasks.filter(fits).map(withForm)))),
      more > 0 && h("p.faint", `${more} more tasks come after these. \`fleetlog task list\` shows them.`),
      (linear || issues.length > 0) && [h("h2", "Linear"), h("div.lanes", columns.map((name) => column(name, issues.filter(isIn(name)).map(issueCard))))],
    );
  }
  const element = h("div.page", h("form.row", { onsubmit }, title, list, h("button.primary", "Add")), lanes);
  return { title: "Board", element, load, follows: (stream) => ["board", "linear", "budget", "control"].includes(stream) };
}
