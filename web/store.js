// What the browser keeps, in IndexedDB. Each turn is a record of its own, so two tabs that go on
// with one conversation make two branches, and a growing reply rewrites nothing else.

import { Conversation } from "./conversation.js";
import { recall, remember, toast } from "./dom.js";

const VERSION = 1;
const STORES = { conversations: "id", turns: ["conversation", "id"], drafts: ["conversation", "name"] };

const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("weir", VERSION);
  request.onupgradeneeded = () => {
    for (const [name, keyPath] of Object.entries(STORES)) request.result.createObjectStore(name, { keyPath });
  };
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/** It tells of each "change" to the list of conversations. */
export const changes = new EventTarget();

const within = (id) => IDBKeyRange.bound([id], [id, []]);
const answer = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));

/** Resolves once `work`, which gets the stores by name, is committed. */
async function transact(mode, work) {
  const transaction = (await database).transaction(Object.keys(STORES), mode);
  const ended = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  const stores = Object.fromEntries(Object.keys(STORES).map((name) => [name, transaction.objectStore(name)]));
  return (await Promise.all([work(stores, transaction), ended]))[0];
}

let hasLostWork = false;
addEventListener("beforeunload", (event) => hasLostWork && event.preventDefault());

const read = (work) => transact("readonly", work).catch(() => null);

/** Resolves to whether it is kept. */
const write = (work) => transact("readwrite", work).then(() => true, () => {
  hasLostWork = true;
  toast("The browser has no room to keep this, or does not allow it. Export what you need before you leave.");
  return false;
});

const announce = (isKept) => changes.dispatchEvent(new Event("change")) && isKept;

/** Commits at once, so that it also works while the page closes. */
export const keepTurn = (conversation, turn) => write(({ turns }, transaction) => {
  turns.put({ ...turn, conversation: conversation.id });
  transaction.commit();
});

/** Adds the turns that are not kept yet, and changes none that is. */
export const keep = (conversation) => write(async ({ conversations, turns }) => {
  const { id, title, updated, leaf } = conversation;
  const [known, keys] = await Promise.all([conversations.get(id), turns.getAllKeys(within(id))].map(answer));
  const kept = new Set(keys.map((key) => key[1]));
  for (const turn of conversation.turns) if (!kept.has(turn.id)) turns.put({ ...turn, conversation: id });
  conversations.put({ id, title: known?.title ?? title, updated: Math.max(updated, known?.updated ?? 0), leaf });
}).then(announce);

export const rename = (id, title) => write(async ({ conversations }) => {
  const known = await answer(conversations.get(id));
  if (known) conversations.put({ ...known, title });
}).then(announce);

export const forget = (id) => write(({ conversations, turns, drafts }) => {
  conversations.delete(id);
  turns.delete(within(id));
  drafts.delete(within(id));
}).then(announce);

/** Resolves to null if there is none. */
export const load = (id) => read(async ({ conversations, turns }) => {
  const [known, records] = await Promise.all([conversations.get(id), turns.getAll(within(id))].map(answer));
  for (const record of records) delete record.conversation;
  return known ? new Conversation({ ...known, turns: records }) : null;
});

/** The {id, title, updated} of those that have all these words, in a title or in any turn. */
export async function search(words) {
  const found = await read(async ({ conversations, turns }) => {
    const has = async ({ id, title }) => {
      const texts = (await answer(turns.getAll(within(id)))).flatMap(({ text, files = [] }) => [text, ...files.flatMap(Object.values)]);
      const all = [title, ...texts].join("\n").toLowerCase();
      return words.every((word) => all.includes(word.toLowerCase()));
    };
    const matches = [];
    for (const each of await answer(conversations.getAll())) if (words.length === 0 || (await has(each))) matches.push(each);
    return matches;
  });
  return found ?? [];
}

/** Something typed and not sent, under a name. Undefined removes it. */
export const keepDraft = (conversation, name, value) => write(({ drafts }, transaction) => {
  if (value === undefined) drafts.delete([conversation, name]);
  else drafts.put({ conversation, name, value });
  transaction.commit();
});

export async function draftsOf(conversation) {
  const records = await read(({ drafts }) => answer(drafts.getAll(within(conversation))));
  return new Map(records?.map(({ name, value }) => [name, value]));
}

/** Before there was a database, a tab kept one list of turns. Resolves to it, if this tab has one. */
export async function migrate() {
  const turns = recall("session", "turns");
  if (!turns?.length) return null;
  const conversation = new Conversation();
  for (const turn of turns) conversation.add(turn);
  if (await keep(conversation)) remember("session", "turns", []);
  return conversation;
}
