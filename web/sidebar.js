// The list of conversations.

import { fromArchive, toArchive } from "./archive.js";
import { byId, element, iconButton, toast } from "./dom.js";
import { plural } from "./format.js";
import * as store from "./store.js";

const [sidebar, list, query, toggle] = ["sidebar", "conversations", "search", "show-sidebar"].map(byId);
const deleted = new Map(); // By id, with their drafts, until the page closes.

let chat;
let refreshes = 0;

function download(name, conversations) {
  const href = URL.createObjectURL(new Blob([toArchive(conversations)], { type: "application/json" }));
  element("a", { href, download: `${name}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function remove(id) {
  await chat.leave(id);
  const [conversation, drafts] = await Promise.all([store.load(id), store.draftsOf(id)]);
  if (conversation) deleted.set(id, { conversation, drafts });
  await store.forget(id);
}

async function restore(id) {
  const { conversation, drafts } = deleted.get(id);
  for (const [name, value] of drafts) store.keepDraft(id, name, value);
  if (await store.keep(conversation)) deleted.delete(id);
}

function rename(row, { id, title }) {
  const input = element("input", { value: title, ariaLabel: "Title", dir: "auto", maxLength: 200 });
  input.onblur = () => store.rename(id, input.value.trim() || title);
  input.onkeydown = (event) => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
    if (event.key === "Escape") input.value = title;
    event.stopPropagation();
    input.blur();
  };
  row.replaceChildren(input);
  input.focus();
  input.select();
}

function rowView(entry) {
  const { id, title } = entry;
  const onclick = () => chat.open(id).then(() => showSidebar(false));
  const row = element("li.row", {},
    element("button.title", { title, ariaCurrent: id === chat.current().id, onclick }, element("span", { dir: "auto" }, title)),
    iconButton("edit", "Rename", () => rename(row, entry)),
    iconButton("export", "Export", async () => download(title, [await store.load(id)].filter(Boolean))),
    iconButton("bin", "Delete", () => remove(id)));
  return row;
}

const deletedView = ({ id, title }) => element("li.row.deleted", {},
  element("s", { dir: "auto" }, title), element("button", { onclick: () => restore(id) }, "Undo"));

export async function refreshSidebar() {
  const mine = ++refreshes;
  const kept = await store.search(query.value.split(/\s+/).filter(Boolean));
  if (mine !== refreshes || list.querySelector("input:focus")) return;
  const gone = [...deleted.values()].map((each) => each.conversation).filter(({ id }) => !kept.some((each) => each.id === id));
  const entries = [...kept, ...gone].sort((one, other) => other.updated - one.updated);
  const focused = [...list.children].findIndex((row) => row.contains(document.activeElement));
  list.replaceChildren(...entries.map((entry) => (gone.includes(entry) ? deletedView(entry) : rowView(entry))));
  list.children[focused]?.querySelector("button").focus();
  byId("no-conversations").textContent = entries.length > 0 ? "" : query.value ? "Nothing matches." : "Chats are kept in this browser.";
}

/** On a narrow screen it lies over the chat, when asked for. */
function showSidebar(isShown) {
  sidebar.classList.toggle("open", (toggle.ariaExpanded = isShown));
}

async function importFile(file) {
  try {
    const conversations = fromArchive(await file.text());
    for (const conversation of conversations) if (!(await store.keep(conversation))) return;
    toast(`Imported ${plural(conversations.length, "conversation")}.`);
  } catch (error) {
    toast(`Nothing was imported from ${file.name}: ${error.message}.`);
  }
}

/** `owner` has `current()`, `open(id)`, where null is a new one, and `leave(id)`. */
export function startSidebar(owner) {
  chat = owner;
  toggle.onclick = () => showSidebar(true);
  sidebar.addEventListener("click", ({ target }) => target === sidebar && showSidebar(false));
  byId("new-chat").onclick = () => chat.open(null).then(() => showSidebar(false));
  byId("import").onclick = () => byId("archive").click();
  byId("archive").onchange = ({ target }) => importFile(target.files[0]).then(() => (target.value = ""));
  byId("export").onclick = async () => {
    const all = (await Promise.all((await store.search([])).map(({ id }) => store.load(id)))).filter(Boolean);
    // The browser may have refused to keep the open one, or its last turns.
    const open = chat.current();
    const isKept = all.some(({ id, turns }) => id === open.id && turns.some((turn) => turn.id === open.leaf));
    download("weir-conversations", isKept || !open.leaf ? all : [...all, open]);
  };
  query.oninput = refreshSidebar;
  store.changes.addEventListener("change", refreshSidebar);
  addEventListener("focus", refreshSidebar); // Another tab may have changed it.
}
