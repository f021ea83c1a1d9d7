// Mathematics in Markdown. Formulae are taken out before the text is parsed, since their stars,
// underscores and bars are no Markdown, and are put back into the elements.

import { element, library } from "./dom.js";

const [OPEN, CLOSE] = ["\uE000", "\uE001"];
const MARK = new RegExp(`${OPEN}(\\d+)${CLOSE}`, "g");
const WITHIN_PARAGRAPH = String.raw`(?:(?!\n[ \t]*(?:\n|\x60{3}))[^]){0,8000}?`;
const WITHIN_LINE = String.raw`(?:\\.|[^$\\\n\x60]){1,1000}?`;

const PARTS = new RegExp([
  // Code and addresses, which hold none.
  String.raw`^[ \t>]*(?:(?:[-*+]|\d+[.)]) +)?(?<fence>\x60{3,}(?!.*\x60)|~{3,})[^]*?(?:\n[ \t>]*\k<fence>[\x60~]* *$|(?![^]))`,
  String.raw`(?<!\x60)(?<ticks>\x60+)(?!\x60).*?(?<!\x60)\k<ticks>(?!\x60)`,
  String.raw`https?://[^\s)]*`,
  String.raw`(?<!\$)\$\$(?!\$)(?<display>${WITHIN_PARAGRAPH})(?<!\$)\$\$(?!\$\s|\$$)`,
  String.raw`\\\[(?<bracketed>${WITHIN_PARAGRAPH})\\\]`,
  String.raw`\\\((?<inline>${WITHIN_PARAGRAPH})\\\)`,
  // A price's sign comes before a number or after one, and a variable's before a capital.
  String.raw`(?<![\w$])\$(?![\s$])(?<tight>${WITHIN_LINE})(?<![\s(])\$(?![\dA-Z_{])`,
  String.raw`(?<![\w$]|\d )\$ (?<spaced>${WITHIN_LINE}) \$(?! ?\d)`,
  String.raw`(?<unclosed>(?:\$\$|\\[[(])${WITHIN_PARAGRAPH}|(?<![\w$])\$${WITHIN_LINE}[\\]?)(?![^])`,
  String.raw`\\[\\$\x60]`,
  OPEN,
].join("|"), "gm");

/** A number and then words, as in "$20 or 18$". */
const isPrice = (text) => /^\$\d/.test(text) && / \p{L}{2}/u.test(text) && !/[\\^_={}]/.test(text);

export class Formulae {
  #found = [];

  /** `text` has a mark in each one's place. While it `grows`, one may lack its end. */
  constructor(source, grows) {
    this.text = source.replace(PARTS, (raw, ...rest) => {
      const { display, bracketed, inline, tight, spaced, unclosed } = rest.at(-1);
      const at = rest.at(-3);
      const isQuoted = raw.includes("\n") && source.slice(source.lastIndexOf("\n", at) + 1, at).trimStart().startsWith(">");
      const written = display ?? bracketed ?? inline ?? tight ?? spaced;
      const tex = isQuoted ? written?.replace(/\n[ >]*/g, "\n") : written;
      const isTaken = tex?.trim() || (unclosed && grows) ? !isPrice(raw) : raw === OPEN;
      if (!isTaken) return raw.replaceAll(OPEN, () => this.#mark({ raw: OPEN }));
      return this.#mark({ raw, tex, displayMode: (display ?? bracketed) !== undefined });
    });
  }

  #mark(formula) {
    return `${OPEN}${this.#found.push(formula) - 1}${CLOSE}`;
  }

  /** A part of `text`, as it was written. */
  source(part) {
    return part.replace(MARK, (mark, index) => this.#found[index]?.raw ?? mark);
  }

  /** Puts them in the place of the marks. */
  restore(block) {
    const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
    const marked = [];
    while (walker.nextNode()) if (walker.currentNode.data.includes(OPEN)) marked.push(walker.currentNode);
    for (const node of marked) {
      if (node.parentElement.closest("code")) node.data = this.source(node.data);
      else node.replaceWith(...node.data.split(MARK).map((part, i) => (i % 2 === 0 ? part : view(this.#found[part] ?? { raw: "" }))));
    }
  }
}

const loadKatex = library("katex.js", "katex.css");

/** It shows its source until it is set, and for good if KaTeX does not understand it. */
function view({ raw, tex, displayMode }) {
  const node = element("span.plain", { dir: "ltr" }, raw);
  if (tex === undefined) return node;
  loadKatex().then(() => {
    try {
      const set = element("span.math", { dir: "ltr" });
      katex.render(tex, set, { displayMode, strict: "ignore", trust: false, maxSize: 20 });
      node.replaceWith(set);
    } catch (error) {
      node.title = error.message;
    }
  });
  return node;
}
