import { act, get } from "./api.js";
import { avatar, empty, h, icon, pill, swap, withCode } from "./dom.js";
import { ago, cost, count, length, when } from "./format.js";
import { drafts } from "./live.js";
import { chatLink } from "./shell.js";

export const figure = (label, value, hint) => h("div.card.figure", h("div.label", label), h("strong", value), hint && h("span.faint", hint));

/** A column is its heading, how to draw a row's cell, and its class. */
export const table = (columns, rows) =>
  h(
    "div.card.table",
    h(
      "table",
      h("thead", h("tr", columns.map(([heading, , kind]) => h("th", { class: kind }, heading)))),
      h("tbody", rows.map((row) => h("tr", columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))))),
    ),
  );

const latestWords = (run) => [...(drafts.get(run)?.values() ?? [])].pop()?.slice(-140) ?? "";

function agentCard(agent, claims) {
  const tasks = claims.filter((claim) => claim.agent === agent.name).map((claim) => claim.task);
  const quiet = agent.last_active ? `Last active ${ago(agent.last_active).replace(/(min|h|d)$/, "$1 ago")}` : "Has not run yet";
  return h(
    "section.card.agent",
    h("div.row", avatar(agent.name), h("div.grow", h("a.name", { href: chatLink(`${agent.name}@main`) }, agent.name), h("div.faint.line", agent.model ?? agent.runner)), pill(agent.state)),
    h(
      "div.doing",
      agent.runs.length ? agent.runs.map((run) => h("div.line", h("a", { href: `#/run/${run}` }, run), " ", h("span.faint", { "data-run": run }, latestWords(run)))) : h("div.faint", quiet),
      tasks.length > 0 && h("div.line", "Holds ", tasks.map((task) => [h("a", { href: `#/why/${task}` }, task), " "])),
    ),
    h(
      "div.row.faint",
      h("span.grow", `${agent.runs_24h} run${agent.runs_24h === 1 ? "" : "s"} in 24 h`, agent.failed_24h > 0 && `, ${agent.failed_24h} failed`, agent.waiting > 0 && `, ${agent.waiting} waiting`),
      cost({ cost_usd: agent.cost_usd_24h, billed_usd: agent.billed_usd_24h, estimated_usd: agent.estimated_usd_24h }),
    ),
  );
}

const RUNS = [
  ["Run", (run) => h("a", { href: `#/run/${run.id}` }, run.id)],
  ["Agent", (run) => run.agent],
  ["For", (run) => (run.task ? h("a", { href: `#/why/${run.task}` }, run.task) : "a message"), "wide"],
  ["Outcome", (run) => pill(run.failed && run.outcome === "ok" ? "failed" : run.outcome)],
  ["Started", (run) => when(run.started), "wide"],
  ["Took", (run) => (run.finished ? length((new Date(run.finished) - new Date(run.started)) / 1000) : ""), "number wide"],
  ["Cost", (run) => cost(run), "number"],
];

export function fleet() {
  const [element, tools] = [h("div.page"), h("div.row")];
  async function load() {
    const [status, runs] = await Promise.all([get("/api/status"), get("/api/runs", { limit: 15 })]);
    const { agents, tasks, paused } = status;
    swap(tools, h("button", { "data-key": "pause", onclick: () => act("/app/pause", { paused: !paused }) }, icon(paused ? "play" : "pause"), paused ? "Resume" : "Pause"));
    swap(
      element,
      status.problems.map((problem) => h("p.problem", withCode(problem))),
      status.questions.map(({ task, text }) => h("p.question", h("a", { href: "#/board" }, `${task} asks`), `: ${text}`)),
      h(
        "div.figures",
        figure("Working", `${agents.filter((agent) => agent.runs.length).length} of ${agents.length}`, "agents"),
        figure("Tasks", tasks.open + tasks.claimed + tasks.parked, `${tasks.claimed} claimed, ${tasks.parked} parked`),
        figure("Last 24 hours", cost(status.spent_24h), `${status.spent_24h.runs} runs`),
        figure("The log", count(status.seq), "events"),
      ),
      h("h2", "Agents"),
      agents.length ? h("div.agents", agents.map((agent) => agentCard(agent, status.claims))) : empty("There is no agent yet", "Add one with: fleetlog agent create NAME"),
      runs.length > 0 && [h("h2", "Latest runs"), table(RUNS, runs)],
    );
  }
  function delta({ run }) {
    for (const place of element.querySelectorAll(`[data-run="${CSS.escape(run)}"]`)) place.textContent = latestWords(run);
  }
  return { title: "Fleet", element, tools, load, delta, follows: (stream) => !stream.startsWith("run/") };
}
