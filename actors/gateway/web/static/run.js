// A run: its timeline, what it was told, and the chain of causes.

import { get } from "./api.js";
import { h, pill, swap } from "./dom.js";
import { figure } from "./fleet.js";
import { cost, count, exact, length, when } from "./format.js";
import { chatLink } from "./shell.js";
import { timeline } from "./timeline.js";

const linked = (text) => text.split(/\b(r\d+(?:-\d+)?)\b(?![^“]*”)/).map((part, index) => (index % 2 ? h("a", { href: `#/run/${part}` }, part) : part));

const chain = (found) =>
  h(
    "section.card",
    h("h3", "Chain of causes"),
    found.left_out > 0 && h("p.faint", `${found.left_out} earlier claims are left out.`),
    h("ol.chain", found.chain.map((link) => h("li", h("time.faint", { title: `Event ${link.seq}, ${when(link.time)}` }, exact(link.time)), h("span", linked(link.text))))),
    found.summary.map((line) => h("p.faint", line)),
  );

export function why({ id }) {
  const element = h("div.page.narrow");
  const load = async () => swap(element, chain(await get(`/app/why/${encodeURIComponent(id)}`)));
  return { title: `Why ${id}`, element, load, follows: (stream) => ["board", "linear"].includes(stream) };
}

export function run({ id }) {
  const [figures, causes, inputs, tools] = [h("div.figures"), h("div"), h("section.card"), h("div.row")];
  const steps = timeline();
  let found = null;
  async function load() {
    if (found && found.outcome !== "running") return;
    found = await get(`/app/run/${encodeURIComponent(id)}`);
    const { usage, scenes } = found;
    swap(tools, pill(found.outcome), found.session && h("a.button", { href: chatLink(found.session) }, "Conversation"));
    swap(
      figures,
      figure("Agent", found.agent, found.model ?? found.runner),
      figure("Took", found.seconds == null ? "–" : length(found.seconds), `from ${when(found.started)}`),
      figure("Tokens in", count(usage.input_tokens), `${count(usage.output_tokens)} out`),
      figure("Cost", cost(usage), found.mode ?? found.runner),
    );
    swap(causes, chain(found.why));
    const [trigger, ...prompts] = scenes.filter((scene) => scene.kind === "input");
    if (!inputs.firstChild) {
      const place = h("p.faint", `In ${found.workdir}`, found.commit && `, at commit ${found.commit.slice(0, 12)}`);
      swap(inputs, h("h3", "What it was told"), prompts.map((scene) => h("details", h("summary", scene.title), h("pre", { tabindex: 0 }, scene.body))), place);
    }
    const ending = scenes.filter((scene) => scene.kind === "ending" && scene.body).map((scene) => ({ ...scene, after_s: found.seconds }));
    steps.show([{ ...trigger, after_s: 0 }, ...scenes.filter((scene) => scene.step), ...ending]);
  }
  const element = h("div.page", figures, h("div.split", steps.element, h("div.stack", causes, inputs)));
  return { title: `Run ${id}`, element, tools, load, follows: (stream) => [`run/${id}`, `agent/${found?.agent}`, "approvals"].includes(stream) };
}
