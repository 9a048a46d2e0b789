import { get } from "./api.js";
import { block, legend, line, meter, plot, roundUp } from "./charts.js";
import { empty, h, pill, svg, swap, withCode } from "./dom.js";
import { table } from "./fleet.js";
import { clock, cost, count, money, total, weekday, when } from "./format.js";

const QUARTER_MS = 900e3;
// Each window's name and length, the local times at which it has a label, and that label.
const WINDOWS = { five_hour: ["5-hour window", 5 * 3600e3, ":00", clock], seven_day: ["week", 7 * 86400e3, "12:00", weekday] };

const nameOf = ({ backend, account }) => (account === "default" ? backend : `${backend}@${account}`);

/** One window from its start to its reset: the use, the pace that the gate allows, and when it held work back. */
function windowCard(gate, pace, series, now) {
  const [name, lengthMs, tick, label] = WINDOWS[pace.key];
  const end = new Date(pace.resets_at ?? now);
  const at = (time) => Math.min(Math.max(1 - (end - new Date(time)) / lengthMs, 0), 1);
  const isOf = ({ backend, account }) => backend === gate.backend && account === gate.account;
  const readings = series.readings.filter((each) => isOf(each) && each.window === pace.key && at(each.time) > 0);
  const points = [...readings.map((each) => [at(each.time), each.utilization]), [at(now), pace.utilization]].map(([x, used]) => [x, Math.min(used / 100, 1)]);
  const held = series.blocked.filter((span) => isOf(span) && at(span.stop) > 0);
  const quarters = Array.from({ length: lengthMs / QUARTER_MS }, (_, back) => (Math.floor(end / QUARTER_MS) - back) * QUARTER_MS);
  const isAhead = pace.utilization >= (pace.pace_target ?? gate.hard_cap_pct);
  return h(
    "section.card",
    h("div.row", h("h3.grow", `${nameOf(gate)}: ${name}`), pace.stale && pill(`stale: read ${when(pace.read_at)}`, "warn"), pill(isAhead ? "ahead of pace" : "within pace", isAhead ? "warn" : "good")),
    h("p", h("strong.big", `${pace.utilization.toFixed(0)}%`), h("span.faint", " used", pace.pace_target != null && `, of ${pace.pace_target.toFixed(0)}% allowed by now`, pace.resets_at && `. Resets ${when(pace.resets_at)}`)),
    plot({
      description: `${nameOf(gate)}'s ${name} is at ${pace.utilization.toFixed(0)} percent`,
      yLabels: [0, 0.5, 1].map((share) => [share, `${share * 100}%`]),
      xLabels: quarters.filter((time) => clock(time).endsWith(tick)).map((time) => [at(time), label(time)]),
      shapes: [
        svg("g", { class: "spans" }, held.map((span) => block("held", at(span.start), at(span.stop), 1, `${span.tier} was held back`))),
        line("pace", [[0, 0], [1, gate.hard_cap_pct / 100]]),
        line("under", [[points[0][0], 0], ...points, [at(now), 0]]),
        line("used", points),
      ],
    }),
    legend(["used", "Use"], ["pace", "Pace"], ["held", "Work held back"]),
  );
}

const verdicts = (gate) =>
  h(
    "div.row.wrap",
    h("span.faint", `${nameOf(gate)} runs now${gate.enforcing ? "" : " (not enforced)"}:`),
    Object.entries(gate.verdicts).map(([tier, { allowed }]) => pill(allowed ? tier : `${tier} is held`, allowed ? "good" : "warn")),
  );

function dayCard({ days, spent, cap, total: all, billed_caps }) {
  const costs = days.map((day) => spent.day.find((row) => row.key === day)?.cost_usd ?? null);
  const top = roundUp(Math.max(...costs, cap ?? 0));
  const middle = (index) => (index + 0.5) / days.length;
  const unknown = all.runs_without_cost;
  return h(
    "section.card",
    h("h3", `Spent in ${days.length} days`),
    h("p", h("strong.big", cost(all)), h("span.faint", ` ${money(costs.at(-1) ?? 0)} today`, cap && `, of a cap of ${money(cap)}`, unknown > 0 && `. ${unknown} runs reported no cost`)),
    plot({
      description: `Cost by day: ${days.map((day, index) => `${day} ${money(costs[index])}`).join(", ")}`,
      yLabels: [0, 0.5, 1].map((share) => [share, `$${Number((top * share).toPrecision(2))}`]),
      xLabels: days.map((day, index) => [middle(index), Number(day.slice(8))]),
      shapes: [
        costs.map((usd, index) => block("bar", middle(index - 0.33), middle(index + 0.33), usd / top, `${days[index]}: ${money(usd)}`)),
        cap && line("pace", [[0, cap / top], [1, cap / top]]),
      ],
    }),
    billed_caps && h("p.faint", withCode(billed_caps)),
  );
}

function shares(heading, rows) {
  const most = Math.max(...rows.map((row) => row.cost_usd ?? 0)) || 1;
  const columns = [
    [heading, (row) => [h("div.line", row.key), meter(row.cost_usd / most)], "grow"],
    ["Runs", (row) => row.runs, "number"],
    ["Tokens", (row) => count(total([row.input_tokens, row.output_tokens])), "number"],
    ["Cost", (row) => cost(row), "number"],
  ];
  return rows.length > 0 && table(columns, rows);
}

export function budget() {
  const element = h("div.page");
  async function load() {
    const found = await get("/app/budget");
    const quota = (gate) => [h("div.pair", gate.windows.map((pace) => windowCard(gate, pace, found.series, found.now))), verdicts(gate)];
    swap(
      element,
      found.holds.map((hold) => h("p.problem", withCode(hold.reason), hold.until && ` It lifts ${when(hold.until)}.`)),
      found.gates.length ? found.gates.map(quota) : h("div.card", empty("No quota has been read yet", "Claude Code and Codex report theirs as they run on a subscription.")),
      dayCard(found),
      h("div.pair", shares("Agent", found.spent.agent), shares("Model", found.spent.model)),
      shares("Project", found.spent.project),
    );
  }
  return { title: "Budget", element, load, follows: (stream) => stream === "budget", pauseMs: 2000 };
}
