// The frame around the tabs. A tab has `describe`, which gets /server_info, and `open`.

import { askForKey, hasKey, request } from "./api.js";
import { chat } from "./chat.js";
import { decisions } from "./decisions.js";
import { byId, fit, recall, remember } from "./dom.js";
import { status } from "./status.js";

const TABS = { chat, decisions, status };
const NAMES = Object.keys(TABS);

function open(chosen) {
  for (const name of NAMES) {
    byId(name).hidden = name !== chosen;
    Object.assign(byId(`tab-${name}`), { ariaSelected: name === chosen, tabIndex: name === chosen ? 0 : -1 });
  }
  TABS[chosen].open();
}

const named = () => NAMES.find((name) => location.hash === `#/${name}`);

NAMES.forEach((name, index) => {
  const tab = byId(`tab-${name}`);
  tab.onclick = () => (location.hash = `/${name}`);
  tab.onkeydown = (event) => {
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    const next = byId(`tab-${NAMES.at(to % NAMES.length)}`);
    next.click();
    next.focus();
  };
});
addEventListener("hashchange", () => open(named() ?? "chat"));
addEventListener("input", ({ target }) => target.matches("textarea") && fit(target));

const root = document.documentElement;
root.style.colorScheme = recall("local", "theme") ?? "";
byId("theme").onclick = () => {
  // It goes from the system's theme to the other one, and back to following the system.
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.style.colorScheme = root.style.colorScheme === other ? "" : other;
  remember("local", "theme", root.style.colorScheme);
};

const label = (className, textContent, title = "") => Object.assign(byId("model"), { className, textContent, title });

/** Waits for the model, however long it takes to download and load. */
async function connect() {
  let server;
  try {
    server = await (await request("server_info")).json();
  } catch (error) {
    if (error.status === 401) return label("down", "Needs an API key");
    if (error.status === 503) label("", "Loading the model");
    else label("down", "Not connected", error.message);
    return setTimeout(connect, 1000);
  }
  const name = server.model_path.split("/").findLast(Boolean);
  label("ready", name, server.model_path);
  document.title = `${name} · Weir`;
  for (const tab of Object.values(TABS)) tab.describe(server);
  if (server.decider && !named()) open("decisions");
}

byId("change-key").hidden = !hasKey();
byId("change-key").onclick = () => askForKey();
byId("key-dialog").addEventListener("close", ({ target }) => target.returnValue && setTimeout(connect));

open(named() ?? "chat");
if (matchMedia("(pointer: fine)").matches) byId("message").focus();
connect();
