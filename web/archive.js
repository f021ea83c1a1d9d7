// The file that conversations are exported to. An imported one is anyone's, so each part is checked.

import { Conversation } from "./conversation.js";

const FORMAT = "weir-conversations";
const VERSION = 1;

export function toArchive(conversations) {
  const plain = ({ id, title, updated, leaf, turns }) => ({ id, title, updated, leaf, turns });
  return JSON.stringify({ format: FORMAT, version: VERSION, conversations: conversations.map(plain) }, null, 1);
}

const isText = (value) => typeof value === "string";
const listOf = (holds) => (value) => Array.isArray(value) && value.every(holds);
const optional = (holds) => (value) => value === undefined || holds(value);
const isChance = (pair) => isText(pair?.[0]) && Number.isFinite(pair[1]);

const TURN = {
  id: isText,
  parent: (id) => id === null || isText(id),
  role: (role) => role === "user" || role === "assistant",
  text: isText,
  images: optional(listOf((url) => isText(url) && url.startsWith("data:image/"))),
  files: optional(listOf((file) => isText(file?.name) && isText(file.text))),
  reasoning: optional(isText),
  model: optional(isText),
  timings: optional((timings) => timings && Object.values(timings).every(Number.isFinite)),
  tokens: optional(listOf((chances) => listOf(isChance)(chances) && chances.length > 0)),
  ending: optional(isText),
  error: optional(isText),
};

const CONVERSATION = { id: (id) => isText(id) && /^\d/.test(id), title: isText, updated: Number.isFinite, leaf: isText, turns: Array.isArray };

function checked(value, shape, where) {
  const unsound = Object.keys(shape).find((name) => !shape[name](value?.[name]));
  if (unsound) throw new Error(`the “${unsound}” of ${where} is missing or unsound`);
  return Object.fromEntries(Object.keys(shape).map((name) => [name, value[name]]));
}

function readConversation(value, index) {
  const fields = checked(value, CONVERSATION, `conversation ${index + 1}`);
  const seen = new Set([null]);
  const turns = fields.turns.map((each, place) => {
    const where = `turn ${place + 1} of conversation ${index + 1}`;
    const turn = checked(each, TURN, where);
    if (!seen.has(turn.parent) || seen.has(turn.id) || turn.id <= (turn.parent ?? "")) throw new Error(`${where} is out of order`);
    seen.add(turn.id);
    return turn;
  });
  return new Conversation({ ...fields, turns });
}

/** Throws a clause that names the fault. */
export function fromArchive(text) {
  const archive = JSON.parse(text);
  if (archive?.format !== FORMAT || !Array.isArray(archive.conversations)) throw new Error("this page did not export it");
  if (archive.version !== VERSION) throw new Error("a later version of Weir exported it");
  return archive.conversations.map(readConversation);
}
