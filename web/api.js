// Talks to the server. Paths are relative, so the page works under a proxy's prefix too.

import { byId, recall, remember } from "./dom.js";

let key = recall("session", "key") ?? "";
let asking = null;

/** Resolves to whether a key was given. Requests that are refused together share one dialogue. */
export function askForKey(refused = false) {
  const dialog = byId("key-dialog");
  const input = dialog.querySelector("input");
  return (asking ??= new Promise((resolve) => {
    byId("key-problem").hidden = !refused;
    byId("change-key").hidden = false;
    input.value = dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "save";
      if (given) remember("session", "key", (key = input.value.trim()));
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  }));
}

let model; // Undefined unless the server has several.

export const chosenModel = () => model;
export const chooseModel = (id) => (model = id);

/** Of a model's /server_info. */
export const canChat = ({ decider, embedder, reranker }) => !decider && !embedder && !reranker;

export const hasKey = () => key !== "";

/** A header carries bytes, and fetch takes one character for each. */
const utf8 = (text) => String.fromCharCode(...new TextEncoder().encode(text));

const lost = (error, message) => (error.name === "AbortError" ? error : new Error(message));

function explain(body) {
  const message = body?.error?.message ?? body?.detail?.[0]?.msg ?? body?.detail;
  return typeof message === "string" ? message.charAt(0).toUpperCase() + message.slice(1) : null;
}

/** A GET, or a POST of the JSON text `body`. A failure throws a sentence, with its `status`. */
export async function request(path, { body, signal, mayAsk = true } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${utf8(key)}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal }).catch(
    (error) => Promise.reject(lost(error, "The server cannot be reached.")),
  );
  if (response.ok) return response;
  const { status } = response;
  if (status === 401 && mayAsk && (await askForKey(hasKey()))) return request(path, { body, signal });
  const message = explain(await response.json().catch(() => null));
  throw Object.assign(new Error(message ?? `The server answered ${status}.`), { status });
}

/** The objects of an OpenAI event stream. It throws unless the stream comes to its proper end. */
export async function* events(response) {
  const broken = "The connection broke before the reply was complete.";
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch((error) => Promise.reject(lost(error, broken)));
    if (done) throw new Error(broken);
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(explain(event));
      yield event;
    }
  }
}
