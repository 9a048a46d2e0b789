// One message and what came of it. Its pieces only grow, so an open card and a selection stay as they are.

import { avatar, h, icon, markdown, swap } from "./dom.js";
import { money, when } from "./format.js";
import { drafts } from "./live.js";

function toolCard({ name, subject, arguments: given }) {
  const result = h("pre", { tabindex: 0 }, "No result yet.");
  const element = h(
    "details.tool.open-call",
    h("summary", h("span.dot"), h("b", name.replace(/^mcp__/, "").replace("__", " ")), h("code", subject)),
    h("div.label", "Arguments"),
    h("pre", { tabindex: 0 }, given),
    h("div.label", "Result"),
    result,
  );
  return {
    element,
    finish({ content, isError }) {
      result.textContent = content;
      element.classList.replace("open-call", isError ? "failed" : "passed");
      if (isError) element.firstChild.append(h("span.pill.bad", "failed"));
    },
  };
}

const bubble = (text, attachments) => h("div.bubble", text, attachments.map((name) => h("span.chip", icon("image"), name)));
const sender = (by) => by !== "operator" && `${by} · `;

export function turnView(first, agent) {
  const [pieces, draft, foot] = [h("div.pieces"), h("div.draft", { "aria-hidden": "true" }), h("div.foot.faint")];
  const cards = new Map();
  let [turn, drawn, footed] = [first, 0, null];
  const element = h(
    "article.turn",
    h("div.asked", bubble(first.message, first.attachments), h("div.faint", sender(first.by), when(first.time))),
    h("div.answer", avatar(agent), h("div", pieces, draft, foot)),
  );
  // An imported message is either the question or the answer, and a post has no question.
  const isHalf = ["imported", "posted"].includes(first.state);
  const isLoneAnswer = isHalf && first.pieces.length > 0;
  if (isHalf) element.querySelector(isLoneAnswer ? ".asked" : ".answer").remove();

  function drawPiece(piece) {
    if (piece.type === "toolResult") return cards.get(piece.toolCallId)?.finish(piece);
    if (piece.type === "toolCall") {
      // A resumed run names the call that was cut off again.
      if (cards.get(piece.id)?.element.matches(".open-call")) cards.get(piece.id).element.remove();
      return cards.set(piece.id, toolCard(piece)).get(piece.id).element;
    }
    if (piece.type === "text") return h("div.prose", piece.tree.map(markdown));
    if (piece.type === "seen") return h("div.asked", bubble(piece.text, piece.attachments), h("div.faint", sender(piece.by), "Seen"));
    if (piece.type === "note") return h("p.faint", piece.text);
    if (piece.type === "error") return piece.outcome === "stopped" ? h("p.faint", "Stopped.") : h("p.problem", piece.message);
  }

  const view = {
    element,
    seq: first.seq,
    drawDrafts() {
      const blocks = view.isOpen ? [...(drafts.get(turn.run ?? `r${turn.seq}`) ?? [])] : [];
      draft.textContent = blocks.filter(([number]) => number >= turn.blocks).map(([, text]) => text).join("\n\n");
    },
    update(latest) {
      turn = latest;
      Object.assign(view, { run: turn.run, contextTokens: turn.contextTokens, isOpen: ["waiting", "running"].includes(turn.state) });
      for (const piece of turn.pieces.slice(drawn)) pieces.append(drawPiece(piece) ?? "");
      drawn = Math.max(drawn, turn.pieces.length);
      element.dataset.state = turn.state;
      view.drawDrafts();
      if (footed === (footed = [turn.state, turn.run, turn.costUsd, turn.wait].join())) return;
      swap(
        foot,
        view.isOpen && h("span.working", h("i"), h("i"), h("i"), turn.state === "waiting" ? (turn.wait ?? "Waiting") : "Working"),
        isLoneAnswer && h("span", when(turn.time)),
        turn.run && h("a", { href: `#/run/${turn.run}`, title: "Open this run" }, turn.run),
        turn.costUsd != null && h("span", money(turn.costUsd)),
      );
    },
  };
  return view;
}
