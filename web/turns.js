// How a turn is shown. `actions` has `isLive(turn)`, `branches(turn)`, `follow(turn)`,
// `retry(turn)`, `revise(turn, fields)`, and `keepEdit(turn, fields)` for an edit in progress.

import { fileView, thumbnail, Tray } from "./attachments.js";
import { bars, copyButton, element, fit, iconButton, submitOnCtrlEnter } from "./dom.js";
import { count, duration, percent, plural, rate } from "./format.js";
import { showMarkdown } from "./markdown.js";

function figures({ timings, model }) {
  if (!timings) return [];
  const { predicted_n, predicted_per_second, cache_n, prompt_n, draft_n, draft_n_accepted } = timings;
  return [
    model,
    predicted_per_second > 0 && `${rate(predicted_per_second)} tokens/s`,
    plural(predicted_n, "token"),
    `prompt ${duration(timings.prompt_ms)}, ${count(cache_n)} of ${count(cache_n + prompt_n)} cached`,
    draft_n > 0 && `${count(draft_n_accepted)} of ${plural(draft_n, "draft")} accepted`,
  ].filter(Boolean);
}

/** A button that changes the conversation, and so waits for a reply to end. */
function action(name, label, onclick) {
  const button = iconButton(name, label, onclick);
  button.classList.add("action");
  return button;
}

function pager(turn, actions) {
  const all = actions.branches(turn);
  if (all.length === 1) return null;
  const at = all.indexOf(turn);
  const step = (name, label, to) => Object.assign(action(name, label, () => actions.follow(to)), { disabled: !to });
  return element("span.row.pager", {},
    step("back", "Previous version", all[at - 1]), `${at + 1} of ${all.length}`, step("on", "Next version", all[at + 1]));
}

/** Takes the place of the view's contents, until it is sent or cancelled. */
function edit(view, turn, actions, begun = turn) {
  const isUsers = turn.role === "user";
  const area = element("textarea", { value: begun.text, dir: "auto", ariaLabel: "Edited text" });
  const [attached, attach] = [element("div"), element("button", { type: "button", hidden: !isUsers }, "Attach")];
  const close = () => {
    actions.keepEdit(turn, undefined);
    form.remove();
  };
  const form = element("form.box.editor", {}, attached, area, element("div.row", {}, attach,
    element("button.cancel", { type: "button", onclick: close }, "Cancel"),
    element("button.primary.action", {}, isUsers ? "Send" : "Save")));
  const tray = isUsers ? new Tray(attached, attach, form) : null;
  const fields = () => ({ text: area.value, ...tray?.contents });
  area.oninput = () => actions.keepEdit(turn, fields());
  if (tray) Object.assign(tray, { onchange: area.oninput }).set(begun);
  form.onsubmit = (event) => {
    event.preventDefault();
    if ((area.value.trim() || tray?.isEmpty === false) && actions.revise(turn, fields())) close();
  };
  submitOnCtrlEnter(form);
  view.append(form);
  requestAnimationFrame(() => fit(area));
  area.focus();
}

/** Each token, tinted by how unlikely it was. The one in focus shows its rivals. */
function tokensView(tokens) {
  const rivals = element("div", {}, element("p.note", {}, "Choose a token to see what else was likely."));
  const line = element("p.plain", { dir: "auto" });
  for (const [[text, p], ...likeliest] of tokens) {
    const rows = likeliest.some(([other]) => other === text) ? likeliest : [...likeliest, [text, p]];
    const onfocus = () => rivals.replaceChildren(bars(rows.map(([other, q]) => [JSON.stringify(other), q, other === text])));
    const token = element("span", { tabIndex: 0, title: percent(p, 1), onfocus }, text);
    token.style.setProperty("--doubt", percent(0.5 * (1 - p)));
    line.append(token);
  }
  return element("div.tokens", {}, line, rivals);
}

function userView(turn, actions) {
  const [footer, { images = [], files = [] }] = [element("footer.row"), turn];
  const view = element("article.user", { ariaLabel: "You" },
    element("div.attachments", {}, ...images.map(thumbnail), ...files.map(fileView)),
    turn.text && element("p", { dir: "auto" }, turn.text), footer);
  const button = action("edit", "Edit", () => edit(view, turn, actions));
  view.update = () => footer.replaceChildren(...[pager(turn, actions), button].filter(Boolean));
  return view;
}

function replyView(turn, actions) {
  const [summary, thoughts, answer, problem, footer] =
    ["summary", "div.markdown", "div.markdown", "p.problem", "footer.row"].map((name) => element(name));
  const reasoning = element("details.reasoning", {}, summary, thoughts);
  const chances = element("details.chances", {}, element("summary", {}, "Probabilities"));
  chances.addEventListener("toggle", () => chances.append(tokensView(turn.tokens)), { once: true });
  const view = element("article.reply", { ariaLabel: "Reply" }, reasoning, answer, problem, chances, footer);
  const buttons = [
    copyButton("Copy the reply", () => turn.text),
    action("edit", "Edit the reply", () => edit(view, turn, actions)),
    action("retry", "Retry", () => actions.retry(turn)),
  ];
  view.update = () => {
    const live = actions.isLive(turn);
    view.ariaBusy = footer.hidden = live;
    reasoning.hidden = !turn.reasoning;
    chances.hidden = live || !turn.tokens?.length;
    summary.textContent = live && !turn.text ? "Reasoning…" : "Reasoning";
    if (reasoning.open) showMarkdown(thoughts, turn.reasoning, live);
    showMarkdown(answer, turn.text, live);
    Object.assign(problem, { hidden: !turn.error, textContent: turn.error ?? "" });
    if (live) return;
    const notes = element("ul.figures", {},
      turn.ending && element("li.ending", {}, turn.ending), ...figures(turn).map((text) => element("li", {}, text)));
    footer.replaceChildren(...[pager(turn, actions), ...buttons, notes].filter(Boolean));
  };
  reasoning.ontoggle = view.update;
  return view;
}

/** Its `update` brings it in step with the turn. `begun` is an edit to go on with. */
export function turnView(turn, actions, begun) {
  const view = (turn.role === "user" ? userView : replyView)(turn, actions);
  if (begun) edit(view, turn, actions, begun);
  return view;
}
