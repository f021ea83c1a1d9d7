// The chat tab. A turn is {role, text}, with a user's `images`, or an assistant's `reasoning`,
// `timings`, `ending` (a note on why it is short) and `error`.

import { events, request } from "./api.js";
import { byId, copyButton, element, fit, iconButton, recall, remember, toast } from "./dom.js";
import { count, duration, plural, rate } from "./format.js";
import { ImageTray, thumbnail } from "./images.js";
import { showMarkdown } from "./markdown.js";

const [form, input, log, scroller] = ["composer", "message", "turns", "scroller"].map(byId);
const settings = [...byId("settings").querySelectorAll("[name]")];
const tray = new ImageTray(byId("chat-images"), byId("chat-attach"), byId("chat"));

let turns = recall("session", "turns") ?? [];
let running = null; // The AbortController of the reply that is being written.

function message({ role, text, images, reasoning }) {
  if (!images?.length) return { role, content: text, reasoning_content: reasoning || undefined };
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: [...parts, { type: "text", text }] };
}

function requestBody() {
  const { system, think } = form.elements;
  const body = { stream: true, messages: turns.filter((turn) => turn.role === "user" || turn.text).map(message) };
  if (system.value.trim()) body.messages.unshift({ role: "system", content: system.value });
  if (think.value) body.enable_thinking = think.value === "on";
  for (const field of settings) {
    if (field.type === "number" && field.value) body[field.name] = field.valueAsNumber;
  }
  return JSON.stringify(body);
}

function figures(timings) {
  const { predicted_n, predicted_per_second, cache_n, prompt_n, draft_n, draft_n_accepted } = timings;
  return [
    predicted_per_second > 0 && `${rate(predicted_per_second)} tokens/s`,
    plural(predicted_n, "token"),
    `prompt ${duration(timings.prompt_ms)}, ${count(cache_n)} of ${count(cache_n + prompt_n)} cached`,
    draft_n > 0 && `${count(draft_n_accepted)} of ${plural(draft_n, "draft")} accepted`,
  ].filter(Boolean);
}

function userView(turn) {
  const edit = iconButton("edit", "Edit", () => {
    turns.length = turns.indexOf(turn);
    tray.set([...turn.images, ...tray.urls]);
    draft([turn.text, input.value].filter(Boolean).join("\n\n"));
    show();
  });
  edit.classList.add("rewind");
  return element("article.user", { ariaLabel: "You" },
    element("div.images", {}, ...turn.images.map(thumbnail)),
    element("div.row", {}, edit, turn.text && element("p", { dir: "auto" }, turn.text)));
}

/** Its `update` brings it in step with the turn. */
function replyView(turn) {
  const [summary, thoughts, answer] = ["summary", "div.markdown", "div.markdown"].map((name) => element(name));
  const reasoning = element("details.reasoning", {}, summary, thoughts);
  const problem = element("p.problem");
  const notes = element("ul.figures");
  const retry = iconButton("retry", "Retry", () => {
    turns.pop();
    reply();
  });
  retry.classList.add("rewind");
  const footer = element("footer.row", {}, copyButton("Copy the reply", () => turn.text), retry, notes);
  const view = element("article.reply", { ariaLabel: "Reply" }, reasoning, answer, problem, footer);
  view.update = () => {
    const live = running !== null && turn === turns.at(-1);
    view.ariaBusy = footer.hidden = live;
    reasoning.hidden = !turn.reasoning;
    summary.textContent = live && !turn.text ? "Reasoning…" : "Reasoning";
    if (reasoning.open) showMarkdown(thoughts, turn.reasoning);
    showMarkdown(answer, turn.text);
    Object.assign(problem, { hidden: !turn.error, textContent: turn.error ?? "" });
    notes.replaceChildren(...(turn.timings ? figures(turn.timings) : []).map((text) => element("li", {}, text)));
    if (turn.ending) notes.prepend(element("li.ending", {}, turn.ending));
  };
  reasoning.ontoggle = view.update;
  view.update();
  return view;
}

const views = new WeakMap();

/** Brings the page in step with `turns` and `running`. */
function show() {
  turns.forEach((turn, index) => {
    if (!views.has(turn)) views.set(turn, turn.role === "user" ? userView(turn) : replyView(turn));
    if (log.children[index] !== views.get(turn)) log.insertBefore(views.get(turn), log.children[index] ?? null);
  });
  while (log.children.length > turns.length) log.lastChild.remove();
  byId("welcome").hidden = turns.length > 0;
  byId("new-chat").hidden = turns.length === 0;
  byId("send").hidden = running !== null;
  byId("stop").hidden = running === null;
  log.classList.toggle("running", running !== null);
}

/** Makes a change, and stays at the end of the conversation unless the reader has scrolled up. */
function following(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

async function reply() {
  const body = requestBody();
  const turn = { role: "assistant", text: "", reasoning: "" };
  turns.push(turn);
  running = new AbortController();
  show();
  scroller.scrollTop = scroller.scrollHeight;
  if (matchMedia("(pointer: fine)").matches) input.focus();
  const { update } = views.get(turn);
  let frame = 0;
  try {
    const response = await request("v1/chat/completions", { body, signal: running.signal });
    for await (const { choices: [choice], timings } of events(response)) {
      turn.text += choice.delta.content ?? "";
      turn.reasoning += choice.delta.reasoning_content ?? "";
      turn.timings = timings;
      if (choice.finish_reason === "length") turn.ending = "Cut off at the token or context limit";
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => following(update));
    }
  } catch (error) {
    if (error.name === "AbortError") turn.ending = "Stopped";
    else turn.error = error.message;
  }
  running = null;
  following(() => {
    update();
    show();
  });
}

function draft(text) {
  input.value = text;
  fit(input);
  input.focus();
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (running || (!input.value.trim() && tray.urls.length === 0)) return;
  turns.push({ role: "user", text: input.value.trim(), images: tray.urls });
  tray.set([]);
  draft("");
  reply();
};

input.onkeydown = (event) => {
  const isTouch = matchMedia("(pointer: coarse)").matches; // Such a keyboard has no Shift+Enter.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
  event.preventDefault();
  form.requestSubmit();
};

const stop = () => running?.abort();
byId("stop").onclick = stop;
addEventListener("keydown", (event) => event.key === "Escape" && !byId("chat").hidden && stop());

byId("new-chat").onclick = () => {
  stop();
  turns = [];
  show();
  input.focus();
};

for (const starter of byId("starters").children) {
  starter.onclick = () => {
    input.value = starter.textContent;
    form.requestSubmit();
  };
}

function showSettings(open) {
  following(() => (byId("settings").hidden = !open));
  byId("show-settings").ariaExpanded = open;
}

byId("show-settings").onclick = () => showSettings(byId("settings").hidden);
for (const field of settings) {
  field.value = recall("local", field.name) ?? "";
  field.oninput = () => remember("local", field.name, field.value);
  field.oninvalid = () => showSettings(true);
}

/** The tab keeps its conversation across a reload, if it has the room. */
function save() {
  const cut = (turn) => (running && turn === turns.at(-1) ? { ...turn, ending: "Stopped" } : turn);
  const saved = remember("session", "turns", turns.map(cut));
  if (!saved) remember("session", "turns", []);
  return saved || turns.length === 0;
}

document.addEventListener("visibilitychange", save); // A phone may discard a hidden tab unasked.
addEventListener("beforeunload", (event) => {
  if (save()) return;
  toast("The browser has no room to keep this conversation.");
  event.preventDefault();
});

show();

export const chat = {
  describe(server) {
    tray.allow(server.has_vision);
    if (server.decider) byId("welcome-note").textContent = "This model does not chat. Use the Decisions tab.";
    byId("starters").hidden = server.decider;
  },
  open() {
    scroller.scrollTop = scroller.scrollHeight;
  },
};
