// The chat tab: the open conversation, and the form that adds to it.

import { canChat } from "./api.js";
import { Tray } from "./attachments.js";
import { Conversation } from "./conversation.js";
import { byId, fit, recall, remember } from "./dom.js";
import { Reply } from "./reply.js";
import { refreshSidebar, startSidebar } from "./sidebar.js";
import { draftsOf, keep, keepDraft, load, migrate } from "./store.js";
import { turnView } from "./turns.js";

const [form, input, log, scroller] = ["composer", "message", "turns", "scroller"].map(byId);
const settings = [...byId("settings").querySelectorAll("[name]")];
const tray = new Tray(byId("chat-attached"), byId("chat-attach"), byId("talk"));
const replies = new Map(); // By their conversations' ids. One goes on while another is looked at.

let conversation = new Conversation();
let drafts = new Map(); // Its "message", what is "attached", and edits by their turns' ids.
let views = new Map();

const running = () => replies.get(conversation.id);
const draftsId = (of) => (of.leaf ? of.id : "new");

function setDraft(name, value) {
  drafts.set(name, value);
  keepDraft(draftsId(conversation), name, value);
}

function chosenSettings() {
  const { system, think, probabilities } = form.elements;
  const chosen = { system: system.value.trim() && system.value };
  if (think.value) chosen.enable_thinking = think.value === "on";
  if (probabilities.value) Object.assign(chosen, { logprobs: true, top_logprobs: 5 });
  for (const field of settings) {
    if (field.type === "number" && field.value) chosen[field.name] = field.valueAsNumber;
  }
  return chosen;
}

const actions = {
  isLive: (turn) => running()?.turn === turn,
  branches: (turn) => conversation.branches(turn),
  keepEdit: (turn, fields) => setDraft(turn.id, fields),
  retry: (turn) => reply(turn.parent),
  follow(turn) {
    conversation.follow(turn);
    keep(conversation);
    show();
  },
  revise(turn, fields) {
    if (running()) return false;
    const ending = turn.role === "assistant" ? "Edited" : undefined;
    const revised = conversation.add({ role: turn.role, reasoning: turn.reasoning, ending, ...fields }, turn.parent);
    if (turn.role === "user") reply(revised.id);
    else actions.follow(revised);
    return true;
  },
};

/** Brings the page in step with the conversation. */
function show() {
  const { path } = conversation;
  path.forEach((turn, index) => {
    if (!views.has(turn)) views.set(turn, turnView(turn, actions, drafts.get(turn.id)));
    const view = views.get(turn);
    view.update();
    if (log.children[index] !== view) log.insertBefore(view, log.children[index] ?? null);
  });
  while (log.children.length > path.length) log.lastChild.remove();
  byId("welcome").hidden = path.length > 0;
  byId("send").hidden = Boolean(running());
  byId("stop").hidden = !running();
  log.classList.toggle("running", Boolean(running()));
  remember("session", "conversation", conversation.id);
}

/** Makes a change, and stays at the end of the conversation unless the reader has scrolled up. */
function following(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

function showEnd() {
  show();
  scroller.scrollTop = scroller.scrollHeight;
  if (matchMedia("(pointer: fine)").matches) input.focus();
}

async function reply(parent) {
  let frame = 0;
  const writing = new Reply(conversation, parent, chosenSettings(), () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => following(() => views.get(writing.turn)?.update()));
  });
  replies.set(conversation.id, writing);
  showEnd();
  await writing.ended;
  replies.delete(writing.conversation.id);
  following(show);
}

let openings = 0;

/** `id` may be null, or of one that is gone, for a new one. */
async function open(id, given = null) {
  const mine = ++openings;
  const found = given ?? replies.get(id)?.conversation ?? (id && (await load(id))) ?? new Conversation();
  const kept = await draftsOf(draftsId(found));
  if (mine !== openings) return;
  const typedMeanwhile = mine === 1 && input.value;
  [conversation, drafts, views] = [found, kept, new Map()];
  input.value = typedMeanwhile || (drafts.get("message") ?? "");
  fit(input);
  tray.set(drafts.get("attached"));
  showEnd();
  refreshSidebar();
}

async function leave(id) {
  replies.get(id)?.stop();
  await replies.get(id)?.ended;
  if (id === conversation.id) await open(null);
}

startSidebar({ current: () => conversation, open, leave });
const started = migrate().then((migrated) => open(recall("session", "conversation"), migrated));

form.onsubmit = async (event) => {
  event.preventDefault();
  await started;
  if (running() || (!input.value.trim() && tray.isEmpty)) return;
  for (const name of ["message", "attached"]) setDraft(name, undefined);
  const turn = conversation.add({ role: "user", text: input.value.trim(), ...tray.contents });
  tray.set();
  input.value = "";
  fit(input);
  reply(turn.id);
};

input.oninput = () => started.then(() => setDraft("message", input.value));
tray.onchange = () => setDraft("attached", tray.contents);

input.onkeydown = (event) => {
  const isTouch = matchMedia("(pointer: coarse)").matches; // Such a keyboard has no Shift+Enter.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
  event.preventDefault();
  form.requestSubmit();
};

const stop = () => running()?.stop();
byId("stop").onclick = stop;
addEventListener("keydown", (event) => event.key === "Escape" && !byId("chat").hidden && stop());

// A phone may discard a hidden tab unasked.
document.addEventListener("visibilitychange", () => replies.forEach((each) => each.save()));

for (const starter of byId("starters").children) {
  starter.onclick = () => {
    input.value = [input.value, starter.textContent].filter(Boolean).join("\n\n");
    form.requestSubmit();
  };
}

function showSettings(isShown) {
  following(() => (byId("settings").hidden = !isShown));
  byId("show-settings").ariaExpanded = isShown;
}

byId("show-settings").onclick = () => showSettings(byId("settings").hidden);
for (const field of settings) {
  field.value = recall("local", field.name) ?? "";
  field.oninput = () => remember("local", field.name, field.value);
  field.oninvalid = () => showSettings(true);
}

export const chat = {
  describe(server) {
    const chats = canChat(server);
    byId("welcome-note").textContent = chats ? "Messages go to this server, and nowhere else."
      : `This model does not chat. ${server.decider ? "Use the Decisions tab." : "It is for the API."}`;
    byId("starters").hidden = !chats;
  },
  open() {
    fit(input);
    scroller.scrollTop = scroller.scrollHeight;
  },
};
