// Markdown to elements. Three things keep a model's HTML as text: marked does not recognise tags,
// DOMPurify keeps only what Markdown itself makes, and the server's policy runs no inline script.

import { copyButton, element } from "./dom.js";

marked.use({ breaks: true, headerIds: false, mangle: false, tokenizer: { html() {}, tag() {} } });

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

let highlighter; // It is most of the page's weight, so it comes with the first code block.

async function highlight(code, language) {
  await (highlighter ??= new Promise((onload) => {
    document.head.append(element("script", { src: "assets/highlight.js", onload }));
  }));
  if (!hljs.getLanguage(language)) return;
  code.replaceChildren(purify(hljs.highlight(language, code.textContent, true).value, CODE));
}

export function codeBlock(text, language) {
  const code = element("code", {}, text);
  if (language && purifies) highlight(code, language);
  const head = element("figcaption", {}, language || "text", copyButton("Copy the code", () => text));
  return element("figure.code", { dir: "ltr" }, head, element("pre", { tabIndex: 0 }, code));
}

function render(token) {
  const block = element("div", { dir: "auto" }, purify(marked.parser([token]), PROSE));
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

/** Shows `text` in `view`. Unchanged blocks stay, so a selection survives while a reply streams. */
export function showMarkdown(view, text) {
  if (!purifies) {
    return view.replaceChildren(element("p.plain", {}, text), element("p.note", {}, UNFORMATTED));
  }
  const tokens = marked.lexer(text);
  const blocks = tokens.filter((token) => token.type !== "space");
  const links = JSON.stringify(tokens.links); // A late definition changes earlier blocks.
  blocks.forEach((token, index) => {
    const old = view.children[index];
    if (old && sources.get(old) === links + token.raw) return;
    const block = render(token);
    sources.set(block, links + token.raw);
    if (old) old.replaceWith(block);
    else view.append(block);
  });
  while (view.children.length > blocks.length) view.lastChild.remove();
}
