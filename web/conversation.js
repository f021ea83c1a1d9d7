// A conversation is a tree of turns, to which turns are only ever added. What is shown and sent is
// the path from a root to its `leaf`.
//
// A turn is {id, parent, role, text}, with a user's `images` and `files`, or an assistant's
// `reasoning`, `model`, `timings`, `tokens`, `ending` (a note on why it is short) and `error`.
// Each of the `tokens` is a list of [text, probability]: the one chosen, and then the likeliest.

let lastTime = 0;

/** Later ones sort later. */
function newId() {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${lastTime}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
}

export class Conversation {
  #turns = new Map();
  #children = new Map();

  /** Each of the `turns` comes after its parent. */
  constructor({ id = newId(), title = "", updated = 0, leaf = null, turns = [] } = {}) {
    turns.forEach((turn) => this.#link(turn));
    Object.assign(this, { id, title, updated, leaf: this.#turns.has(leaf) ? leaf : (turns.at(-1)?.id ?? null) });
  }

  get turns() {
    return [...this.#turns.values()];
  }

  get path() {
    const path = [];
    for (let turn = this.#turns.get(this.leaf); turn; turn = this.#turns.get(turn.parent)) path.push(turn);
    return path.reverse();
  }

  /** The turn's versions, itself among them, from the oldest. */
  branches(turn) {
    return this.#children.get(turn.parent);
  }

  add(fields, parent = this.leaf) {
    const turn = { ...fields, id: newId(), parent };
    this.#link(turn);
    this.leaf = turn.id;
    this.updated = Date.now();
    this.title ||= [...(turn.text || turn.files?.[0]?.name || "An image").slice(0, 200).replace(/\s+/g, " ")].slice(0, 60).join("");
    return turn;
  }

  /** Goes to this turn, and on to the newest of all that follows it. */
  follow(turn) {
    const below = new Set([turn.id]);
    for (const { id, parent } of this.#turns.values()) if (below.has(parent)) below.add(id);
    this.leaf = [...below].at(-1);
  }

  #link(turn) {
    this.#turns.set(turn.id, turn);
    if (!this.#children.has(turn.parent)) this.#children.set(turn.parent, []);
    this.#children.get(turn.parent).push(turn);
  }
}
