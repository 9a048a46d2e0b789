// One conversation, on whichever screens it took place.

import { act, get, post } from "./api.js";
import { approvalCard } from "./approvals.js";
import { composer } from "./composer.js";
import { avatar, h, pill, swap, toast } from "./dom.js";
import { count } from "./format.js";
import { chatLink } from "./shell.js";
import { turnView } from "./turn.js";

export function chat({ id, query, setup }) {
  const session = id?.includes("@") ? id : `${setup.default}@${id || "main"}`;
  const [agent, conversation] = session.split("@");
  const path = encodeURIComponent(session);
  const views = new Map();
  const [list, requests, tools] = [h("div.turns", { role: "log", "aria-label": "Messages" }), h("div.requests"), h("div.row")];
  const earlier = h("button.earlier", { hidden: true, onclick: () => loadEarlier().catch((error) => toast(error.message)) }, "Earlier messages");
  const scroller = h("div.scroll", h("div.column", earlier, list, requests));
  const welcome = h("div.empty", avatar(agent), h("strong", `Talk to ${agent}`), h("p", "The conversation can go on in the terminal too. Type / for commands."));
  const box = composer({ agent, session, send, stop: () => act(`/api/sessions/${path}/stop`) });
  let sought = Number(query.get("at")) || null; // a message that a search found
  const latest = sought && h("a.button.earlier", { href: chatLink(session) }, "Go to the latest messages");
  const isPast = Boolean(sought);
  let asked = "";

  const shown = () => [...views.values()].filter((view) => view.element.dataset.state !== "joined").map((view) => view.seq);

  /** The view stays at the end if it was there. */
  function following(change) {
    const wasAtEnd = !isPast && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    change();
    if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  function place(turn) {
    if (!views.has(turn.seq)) {
      const next = Math.min(...[...views.keys()].filter((seq) => seq > turn.seq));
      views.set(turn.seq, turnView(turn, agent));
      list.insertBefore(views.get(turn.seq).element, views.get(next)?.element ?? null);
    }
    views.get(turn.seq).update(turn);
  }

  async function loadEarlier() {
    const found = await get(`/app/chat/${path}`, { before: Math.min(...views.keys()) });
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    found.turns.forEach(place);
    earlier.hidden = !found.hasEarlier;
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
  }

  async function load() {
    const open = () => [...views.values()].filter((view) => view.isOpen);
    const after = views.size ? Math.min(...open().map((view) => view.seq - 1), Math.max(...views.keys())) : null;
    const range = isPast ? { before: Number(query.get("at")) + 1 } : { after, limit: after === null ? null : 1000 };
    const [found, waiting] = await Promise.all([get(`/app/chat/${path}`, range), get("/api/approvals")]);
    following(() => {
      if (!views.size) earlier.hidden = !found.hasEarlier;
      found.turns.forEach(place);
      if (views.size) welcome.remove();
      else list.prepend(welcome);
      const afresh = Math.max(...shown().filter((seq) => seq < found.cleared));
      for (const view of views.values()) view.element.classList.toggle("cleared", view.seq === afresh);
      const own = waiting.filter((each) => open().some((view) => view.run === each.run));
      if (asked !== (asked = own.map((each) => each.id).join())) swap(requests, own.map(approvalCard));
    });
    box.busy(open().length > 0);
    describe(found.terms);
    if (sought && views.size) {
      const view = views.get(Math.max(...shown()))?.element ?? list;
      view.classList.add("found");
      view.scrollIntoView();
      sought = null;
    }
  }

  function describe(terms) {
    const used = [...views.values()].sort((a, b) => b.seq - a.seq).find((view) => view.contextTokens)?.contextTokens;
    const key = JSON.stringify([terms, used, views.size > 0, setup.agents]);
    if (tools.dataset.shown === key) return;
    tools.dataset.shown = key;
    const onchange = (event) => (location.hash = chatLink(`${event.target.value}@${conversation}`));
    const choice = h("select", { "aria-label": "Agent", onchange }, setup.agents.map((name) => h("option", { selected: name === agent }, name)));
    swap(
      tools,
      !views.size && setup.agents.length > 1 && choice,
      terms ? h("span.faint.wide", terms.folder && `${terms.folder} · `, terms.model ?? terms.runner, used && ` · ${count(used)} of ${count(terms.window)} tokens`) : pill("removed"),
      terms?.mode && pill(terms.mode),
    );
  }

  async function send(text, files, key) {
    const { answer } = await post(`/app/say/${path}`, { text, files, key });
    if (isPast && !answer) location.hash = chatLink(session);
    if (answer) list.append(h("div.command", h("code", text), h("p", answer)));
    scroller.scrollTop = scroller.scrollHeight;
  }

  scroller.firstChild.append(latest || "");
  return {
    title: /^(main|chat-\w+)$/.test(conversation) ? agent : `${agent} · ${conversation}`,
    session,
    tools,
    element: h("div.chat", { tabindex: -1, onkeydown: box.escape }, scroller, box.element),
    pauseMs: 80,
    load,
    follows: (stream) => ["approvals", `agent/${agent}`].includes(stream) || (stream.startsWith("run/") && views.has(parseInt(stream.slice(5)))),
    delta({ run }) {
      const view = views.get(parseInt(run.slice(1)));
      if (view) following(view.drawDrafts);
    },
  };
}
