// One message, and what came of it.

/** @import { ChatTurn, SessionApproval, ToolCard } from "../../routes.js" */
import { h, once } from "../lib/dom.js";
import { cost, when } from "../lib/format.js";
import { streamedBy } from "../lib/live.js";
import { link } from "../lib/router.js";
import { answeredCard, approvalCard } from "../parts/approval.js";
import { marked, prose, sentence } from "../parts/text.js";
import { avatar, diffText, pill } from "../parts/widgets.js";
import { sentFile } from "./files.js";

const OPEN_DIFF_LINES = 40;

/** What a search found: the seq of a message or a reply, and its words. @typedef {{seq: number, turn: number, words: string[]}} Sought */

export const isOpen = (/** @type {ChatTurn} */ turn) => ["waiting", "running"].includes(turn.state);

/** An imported message is either the question or the answer, and a post has no question. @param {ChatTurn} turn */
const isHalf = (turn) => ["imported", "posted"].includes(turn.state);

const toolCard = once((/** @type {ToolCard} */ { name, subject, arguments: given, diff, result, is_error: isError }) =>
  h(
    "details.tool",
    {
      class: result === null ? "open-call" : isError ? "failed" : "passed",
      open: diff !== null && diff.split("\n").length <= OPEN_DIFF_LINES,
    },
    h(
      "summary",
      h("span.dot"),
      h("b", name.replace(/^mcp__/, "").replace("__", " ")),
      h("code", subject),
      isError && pill("failed"),
    ),
    diff === null
      ? [h("div.label", "Arguments"), h("pre", { tabindex: 0 }, given)]
      : diffText(diff.replace(/^--- .*\n\+\+\+ .*\n(?![\s\S]*\n--- )/, "")),
    (diff === null || isError) && [h("div.label", "Result"), h("pre", { tabindex: 0 }, result ?? "No result yet.")],
  ),
);

/**
 * @param {{seq: number, by: string, text: string, attachments: string[]}} message
 * @param {string} note @param {Sought | null} sought
 */
function asked({ seq, by, text, attachments }, note, sought) {
  const isFound = sought?.seq === seq;
  return h(
    "div.asked",
    { class: isFound && "found" },
    attachments.length > 0 &&
      h(
        "div.chips",
        attachments.map((name) => sentFile(seq, name)),
      ),
    text &&
      h(
        "div.bubble",
        { tabindex: text.length > 500 || text.split("\n").length > 12 ? 0 : null },
        marked(text, isFound ? sought.words : []),
      ),
    h("div.faint", by !== "operator" && `${by} · `, note),
  );
}

/** @param {ChatTurn} turn @param {Sought | null} sought */
function cards(turn, sought) {
  const holdsHit = sought?.turn === turn.seq && (isHalf(turn) || sought.seq !== turn.seq);
  const reply = holdsHit ? turn.cards.findLast((card) => card.type === "prose") : null;
  return turn.cards.map((card) => {
    if (card.type === "prose")
      return card === reply ? h("div.found", marked(prose(card.tree), sought?.words ?? [])) : prose(card.tree);
    if (card.type === "tool") return toolCard(card);
    if (card.type === "seen") return asked(card, "Seen", sought);
    if (card.type === "note") return h("p.faint", sentence(card.text));
    return card.outcome === "stopped" ? h("p.faint", "Stopped.") : h("p.problem", sentence(card.message));
  });
}

/** @param {ChatTurn} turn */
function unfinishedText(turn) {
  const blocks = isOpen(turn) ? streamedBy(turn.run ?? `r${turn.seq}`) : [];
  return blocks.flatMap(([number, text]) => (number >= turn.blocks ? [text] : [])).join("\n\n");
}

/**
 * @param {ChatTurn} turn
 * @param {{agent: string, approvals: SessionApproval[], sought: Sought | null, isLastCleared: boolean}} context
 */
export function turnView(turn, { agent, approvals, sought, isLastCleared }) {
  const isLoneAnswer = isHalf(turn) && turn.cards.length > 0;
  const foot = h(
    "div.foot.faint",
    isOpen(turn) &&
      h(
        "span.working",
        h("i"),
        h("i"),
        h("i"),
        turn.state === "waiting" ? sentence(turn.wait ?? "Waiting") : "Working",
      ),
    isLoneAnswer && h("span", when(turn.time)),
    turn.run && h("a", { href: link("run", turn.run), title: "Open this run" }, turn.run),
    turn.costUsd !== null &&
      h("span", cost({ cost_usd: turn.costUsd, billed_usd: turn.billedUsd, estimated_usd: turn.estimatedUsd })),
  );
  const requests = approvals.map((each) =>
    each.approved === null ? approvalCard(each) : answeredCard(each, each.approved),
  );
  return h(
    "article.turn",
    { key: turn.seq, "data-seq": turn.seq, "data-state": turn.state, class: isLastCleared && "cleared" },
    !isLoneAnswer && asked({ ...turn, text: turn.message }, when(turn.time), sought),
    (!isHalf(turn) || isLoneAnswer) &&
      h(
        "div.answer",
        avatar(agent),
        h(
          "div",
          h("div.pieces", cards(turn, sought), requests),
          h("div.draft", { "aria-hidden": "true" }, unfinishedText(turn)),
          foot,
        ),
      ),
  );
}
