// Builds elements. A string is always a text node: only markdown.js ever parses HTML.

import { percent } from "./format.js";

export const byId = (id) => document.getElementById(id);

/** element("p.note", {title: "…"}, "text", child). A child that is false or null is left out. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.filter(Boolean));
  return node;
}

export function shape(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const icon = (name) => shape("svg", { "aria-hidden": true }, shape("use", { href: `#icon-${name}` }));

export function iconButton(name, label, onclick) {
  return element("button.icon", { type: "button", title: label, ariaLabel: label, onclick }, icon(name));
}

/** `text` is a function, since a reply grows after its button is made. */
export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      return toast("The browser allows copying only on localhost or HTTPS. Select the text instead.");
    }
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}

/** A bar that is filled to `share`, from 0 to 1. */
export function meter(share) {
  const fill = element("span");
  fill.style.width = `${100 * share}%`;
  return element("span.meter", { ariaHidden: "true" }, fill);
}

/** Rows of [label, probability, whether it stands out]. */
export function bars(rows) {
  return element("ul.bars", {}, ...rows.map(([label, p, isBest]) =>
    element(isBest ? "li.best" : "li", {}, element("span", { dir: "auto" }, label),
      element("data", { value: p }, percent(p, 1)), meter(p))));
}

/** A function that loads one of the libraries, the first time that it is called. */
export function library(...files) {
  const load = (file) => new Promise((onload) => document.head.append(file.endsWith(".css")
    ? element("link", { rel: "stylesheet", href: `assets/${file}`, onload })
    : element("script", { src: `assets/${file}`, onload })));
  let loaded;
  return () => (loaded ??= Promise.all(files.map(load)));
}

let toastTimer;

export function toast(message) {
  const node = Object.assign(byId("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (node.hidden = true), 7000);
}

/** Makes a text area as tall as its text. */
export function fit(area) {
  if (!area.offsetParent) return;
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
}

export function submitOnCtrlEnter(form) {
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
}

// A browser may refuse storage altogether, or have no room. `area` is "local" or "session".

export function recall(area, name) {
  try {
    return JSON.parse(window[`${area}Storage`].getItem(`weir.${name}`));
  } catch {
    return null;
  }
}

export function remember(area, name, value) {
  try {
    window[`${area}Storage`].setItem(`weir.${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
