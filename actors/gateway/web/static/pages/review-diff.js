// A highlighted diff by file, whose lines take comments.

/** @import { ChangeFiles, DiffFile, DiffLine } from "../../routes.js" */
/** @import { Draft } from "../lib/drafts.js" */
import { get } from "../lib/api.js";
import { focusOnceDrawn, h, once } from "../lib/dom.js";
import { plural, whole } from "../lib/format.js";
import { iconButton } from "../parts/icons.js";

/**
 * @typedef {{path: string, line: number, side: "new" | "old", quote: string, text: string}} LineComment
 * @typedef {{text: string, comments: Record<string, LineComment>}} Revision each comment under its commit and place
 */

/** @param {Draft<Revision>} draft @param {string} place @param {LineComment} comment */
export function commentBox(draft, place, comment) {
  const others = () => Object.fromEntries(Object.entries(draft.values.comments).filter(([each]) => each !== place));
  const oninput = (/** @type {any} */ event) =>
    draft.set("comments", { ...draft.values.comments, [place]: { ...comment, text: event.target.value } });
  return h(
    "div.comment.row",
    h("textarea.grow", {
      value: comment.text,
      oninput,
      rows: 2,
      "data-place": place,
      "aria-label": `Comment on ${comment.path}, line ${comment.line}`,
    }),
    iconButton("close", "Delete the comment", { onclick: () => draft.set("comments", others()) }),
  );
}

const SIGNS = { added: "+", removed: "−", same: " ", note: "" };

const lineView = once((/** @type {DiffLine} */ [kind, before, after, tokens]) =>
  h(
    "div.code",
    { class: kind },
    kind !== "note" &&
      h(
        "button.number",
        { type: "button", "aria-label": `${after ? "Line" : "Removed line"} ${after ?? before}` },
        after ?? before,
      ),
    h("span.sign", SIGNS[kind]),
    h(
      "code",
      tokens.map(([style, text]) => (style ? h(`span.token-${style}`, text) : text)),
    ),
  ),
);

/** @param {string} id @param {string} commit @param {DiffFile} file @param {number} number @param {Draft<Revision> | null} draft */
function fileView(id, commit, file, number, draft) {
  const { path, notes, added, removed, length } = file;
  const lines = file.lines ?? [];
  const comments = draft?.values.comments ?? {};
  const placeOf = (/** @type {number} */ index) => `${commit} ${number} ${index}`;

  /** @param {any} event */
  function comment(event) {
    const row = event.target.closest(".number")?.parentElement;
    const index = [...event.currentTarget.querySelectorAll(".code")].indexOf(row);
    const line = lines[index];
    if (!draft || !line) return;
    const [, before, after, tokens] = line;
    const quote = tokens.map(([, text]) => text).join("");
    const place = placeOf(index);
    draft.set("comments", {
      [place]: { path, line: after ?? before ?? 0, side: after ? "new" : "old", quote, text: "" },
      ...comments,
    });
    focusOnceDrawn(`[data-place="${place}"]`);
  }

  async function showMore() {
    const more = await get("/app/change/{id}/lines", { id, commit, file: number, offset: lines.length });
    file.lines = [...lines, ...more];
  }

  /** @param {DiffLine} line @param {number} index */
  function withComment(line, index) {
    const found = comments[placeOf(index)];
    return [lineView(line), draft && found && commentBox(draft, placeOf(index), found)];
  }

  return h(
    "details.card.file",
    { open: true, key: `${commit} ${number}` },
    h(
      "summary",
      h("code.grow", path),
      h("span.size", h("ins", `+${whole(added)}`), " ", h("del", `−${whole(removed)}`)),
    ),
    notes.length > 0 && h("p.faint", notes.join(" · ")),
    h("fieldset", { disabled: !draft, "aria-label": `The lines of ${path}`, onclick: comment }, lines.map(withComment)),
    lines.length < length &&
      h("button.more", { onclick: showMore }, `Show ${lines.length ? "more of " : ""}its ${plural(length, "line")}`),
  );
}

/** Without a draft, no comment can be made. @param {string} id @param {ChangeFiles} diff @param {Draft<Revision> | null} draft */
export const diffOfFiles = (id, { commit, files }, draft) =>
  files.map((file, number) => fileView(id, commit, file, number, draft));
