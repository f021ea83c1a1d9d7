// Markdown to elements. Three things keep a model's HTML as text: marked does not recognise tags,
// DOMPurify keeps only what Markdown itself makes, and the server's policy runs no inline script.

import { copyButton, element, library } from "./dom.js";
import { Formulae } from "./math.js";

marked.use({ breaks: true, headerIds: false, mangle: false, tokenizer: { html() {}, tag() {} } });

// marked wants a line feed after a fence that is still open, and trims it off an item of a list.
marked.use({
  tokenizer: {
    fences(source) {
      const token = /^ {0,3}[`~]{3}/.test(source) && marked.Tokenizer.prototype.fences.call(this, `${source}\n`);
      return token ? { ...token, raw: token.raw.slice(0, source.length) } : undefined;
    },
  },
});

// Fetching an image would tell its host whatever the model put in the address, so it is a link.
marked.use({
  renderer: {
    image(href, title, text) {
      return this.link(href, title, text || "Image");
    },
    checkbox: (checked) => (checked ? "☑ " : "☐ "),
  },
});

const PROSE = {
  ALLOWED_TAGS: ("a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong " +
    "table tbody td th thead tr ul").split(" "),
  ALLOWED_ATTR: ["align", "class", "href", "start", "title"],
};
const CODE = { ALLOWED_TAGS: ["span"], ALLOWED_ATTR: ["class"] };

const purify = (html, allowed) => DOMPurify.sanitize(html, { ...allowed, RETURN_DOM_FRAGMENT: true });

// One of Debian 12's builds of DOMPurify throws on any HTML. A reply must still be seen.
const purifies = (() => {
  try {
    return Boolean(purify("<p></p>", PROSE));
  } catch {
    return false;
  }
})();
const UNFORMATTED = "Shown as plain text, since this Weir was built with a broken DOMPurify. " +
  "Update node-dompurify, and build it again.";

const loadHighlighter = library("highlight.js"); // It is most of the page's weight.

async function highlight(code, language) {
  await loadHighlighter();
  if (!hljs.getLanguage(language)) return;
  code.replaceChildren(purify(hljs.highlight(language, code.textContent, true).value, CODE));
}

export function codeBlock(text, language) {
  const code = element("code", {}, text);
  if (language && purifies) highlight(code, language);
  const head = element("figcaption", {}, language || "text", copyButton("Copy the code", () => text));
  return element("figure.code", { dir: "ltr" }, head, element("pre", { tabIndex: 0 }, code));
}

function render(token, formulae) {
  const block = element("div", { dir: "auto" }, purify(marked.parser([token]), PROSE));
  formulae.restore(block);
  for (const code of block.querySelectorAll("pre > code")) {
    const language = code.className.replace("language-", "");
    code.parentNode.replaceWith(codeBlock(code.textContent.replace(/\n$/, ""), language));
  }
  for (const link of block.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  }
  return block;
}

const sources = new WeakMap();

/** Shows `text` in `view`. Unchanged blocks stay, so a selection survives while the text `grows`. */
export function showMarkdown(view, text, grows) {
  if (!purifies) {
    return view.replaceChildren(element("p.plain", {}, text), element("p.note", {}, UNFORMATTED));
  }
  const formulae = new Formulae(grows ? text.replace(/\n[ >]*`{1,2}$/, "") : text, grows); // A fence may be coming.
  const tokens = marked.lexer(`${formulae.text}\n`);
  const blocks = tokens.filter((token) => token.type !== "space");
  const links = JSON.stringify(tokens.links); // A late definition changes earlier blocks.
  blocks.forEach((token, index) => {
    const old = view.children[index];
    const source = links + token.raw + formulae.source(token.raw);
    if (old && sources.get(old) === source) return;
    const block = render(token, formulae);
    sources.set(block, source);
    if (old) old.replaceWith(block);
    else view.append(block);
  });
  while (view.children.length > blocks.length) view.lastChild.remove();
}
