// Builds elements. A string is always a text node: only markdown.js ever parses HTML.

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
