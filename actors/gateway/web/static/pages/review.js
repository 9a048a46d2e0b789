// A change: its diff by file, comments on its lines, and the verdict.

/** @import { ChangeFiles, ChangePage, ChangeRow } from "../../routes.js" */
/** @import { Place } from "../lib/router.js" */
/** @import { Revision } from "./review-diff.js" */
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { cost, plural, when } from "../lib/format.js";
import { link, page } from "../lib/router.js";
import { action, submit } from "../parts/actions.js";
import { changeSize, testsPill } from "../parts/task-parts.js";
import { prose, sentence, taskLink } from "../parts/text.js";
import { checkbox, form, pill } from "../parts/widgets.js";
import { commentBox, diffOfFiles } from "./review-diff.js";

/** @param {ChangePage} found */
const summary = ({ change, summary: tree }) =>
  h(
    "section.card.lead",
    h("div.row.wrap", pill(change.status), changeSize(change), testsPill(change)),
    h("h2", h("a", { href: taskLink(change.task) }, change.title)),
    h(
      "p.faint",
      `${change.agent} · ${when(change.since)} · for ${change.target} of ${change.project.split("/").pop()}`,
      change.cost_usd !== null && ` · ${cost(change)}`,
    ),
    change.hold && h("p.trouble", sentence(`It is held: ${change.hold}.`)),
    change.built_on.length > 0 &&
      h("p.faint", sentence(`It builds on ${change.built_on.join(", ")}. To accept it is to accept that too.`)),
    tree && prose(tree),
    change.comments.length > 0 &&
      h(
        "details",
        h("summary.faint", `Sent back ${plural(change.comments.length, "time")}`),
        change.comments.map((text) => h("p.notes.remark", text)),
      ),
  );

/** @param {ChangePage} found */
const undoing = ({ undos }) =>
  Object.keys(undos).length > 0 &&
  h(
    "section.card",
    h("p.faint", "An undo takes one run's edits out of your checkout, and makes no commit. Begin with the newest."),
    h(
      "div.row.wrap",
      Object.entries(undos).map(([run, undo]) =>
        h("a.button", { href: link("undo", undo ?? run) }, undo ? `Bring ${run} back` : `Undo ${run}`),
      ),
    ),
  );

/** @param {ChangeRow} change @param {Draft<Revision>} draft */
function verdict({ task: id, status, commit, target, agent }, draft) {
  const expect = { status, commit };
  const options = new Draft(`accept/${id}`, { test: true });
  const { text } = draft.values;
  const comments = Object.values(draft.values.comments).filter((each) => each.text.trim());
  const unsent = comments.length || text.trim() ? ` Your comments will not reach ${agent}.` : "";
  const settled = () => [draft, options].map((each) => each.clear());
  const older = Object.entries(draft.values.comments).filter(([place]) => !place.startsWith(commit));
  return form(
    ".card.verdict",
    () => submit(draft, "/api/changes/{id}/revise", { id, text, comments, expect }),
    older.map(([place, each]) => [
      h("p.faint", `On an earlier version of ${each.path}, line ${each.line}:`),
      commentBox(draft, place, each),
    ]),
    h("textarea", {
      ...draft.bind("text"),
      rows: 2,
      "aria-label": "What should be different",
      placeholder: "What should be different? Choose a line's number to comment on it.",
    }),
    h(
      "div.row.wrap",
      action(
        "Accept",
        "/api/changes/{id}/accept",
        { id, ...options.values, expect },
        {
          kind: unsent ? "" : "primary",
          busy: options.values.test ? "Testing the merge…" : "Merging…",
          disabled: status === "held",
          confirm: unsent && `Merge ${id} into ${target}?${unsent}`,
          done: settled,
        },
      ),
      h(
        "button",
        { class: unsent && "primary", disabled: !unsent || draft.isSending },
        "Request changes",
        comments.length > 0 && ` (${comments.length})`,
      ),
      action(
        "Discard",
        "/api/changes/{id}/discard",
        { id, expect },
        { kind: "danger", confirm: `Discard the change of ${id}?${unsent}`, done: settled },
      ),
      checkbox("Test the merge first", options.check("test")),
    ),
  );
}

/** @param {Place} place */
export function review({ id }) {
  /** @type {ChangeFiles | null} */
  let diff = null;
  const draft = new Draft(`review/${id}`, /** @type {Revision} */ ({ text: "", comments: {} }));

  async function load() {
    const found = await get("/app/change/{id}", { id });
    if (diff?.commit !== found.change.commit) diff = await get("/app/change/{id}/files", { id });
    // The verdict names the commit whose diff is on the screen, even if a newer one came between the two calls.
    return { ...found, change: { ...found.change, commit: diff.commit }, diff };
  }

  /** @param {Awaited<ReturnType<typeof load>>} found */
  function view(found) {
    const isWaiting = ["waiting", "held"].includes(found.change.status);
    return h(
      "div.page.review",
      summary(found),
      undoing(found),
      diffOfFiles(id, found.diff, isWaiting ? draft : null),
      isWaiting && verdict(found.change, draft),
    );
  }

  return page({
    title: `Review ${id}`,
    section: "board",
    load,
    view,
    tools: ({ change }) =>
      change.status === "waiting" &&
      h("button", { onclick: () => document.querySelector(".verdict")?.scrollIntoView() }, "Verdict"),
    follows: (stream) => ["board", "undos"].includes(stream),
  });
}
