// The frame around the tabs. A tab has `describe`, which gets a model's /server_info, and `open`.

import { askForKey, canChat, chooseModel, hasKey, request } from "./api.js";
import { Tray } from "./attachments.js";
import { chat } from "./chat.js";
import { decisions } from "./decisions.js";
import { byId, element, fit, recall, remember } from "./dom.js";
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

const get = async (path) => (await request(path)).json();

function describe(server, isOfSeveral) {
  const name = (isOfSeveral ? server.served_model_name : server.model_path).split("/").findLast(Boolean);
  label("ready", isOfSeveral ? "" : name, server.model_path);
  document.title = `${name} · Weir`;
  chooseModel(isOfSeveral ? server.served_model_name : undefined);
  Tray.hasVision = server.has_vision;
  for (const tab of Object.values(TABS)) tab.describe(server);
}

/** Each model's /server_info, once, whatever its aliases. */
async function listModels() {
  const all = await Promise.all((await get("v1/models")).data.map(({ id }) => get(`server_info?model=${encodeURIComponent(id)}`)));
  return new Map(all.map((server) => [server.served_model_name, server]));
}

/** Waits for the models, however long they take to download and load. */
async function connect() {
  let models;
  try {
    // The server logs no look at its health.
    const { status } = await (await fetch("health")).json();
    if (status === "loading") label("", "Loading the model");
    else models = await listModels();
  } catch (error) {
    if (error.status === 401) return label("down", "Needs an API key");
    label("down", "Not connected", error.message);
  }
  if (!models) return setTimeout(connect, 1000);
  const servers = [...models.values()];
  const first = models.get(recall("local", "model")) ?? servers.find(canChat) ?? servers[0];
  const picker = byId("picker");
  picker.replaceChildren(...[...models.keys()].map((id) => element("option", { value: id }, id)));
  Object.assign(picker, { hidden: models.size === 1, value: first.served_model_name });
  picker.onchange = () => {
    remember("local", "model", picker.value);
    describe(models.get(picker.value), true);
  };
  describe(first, models.size > 1);
  if (first.decider && !named()) open("decisions");
}

byId("change-key").hidden = !hasKey();
byId("change-key").onclick = () => askForKey();
byId("key-dialog").addEventListener("close", ({ target }) => target.returnValue && setTimeout(connect));

open(named() ?? "chat");
if (matchMedia("(pointer: fine)").matches) byId("message").focus();
connect();
