// The decisions tab: a form for /v1/systemone, with each answer beside its question.

import { request } from "./api.js";
import { byId, element, fit, meter } from "./dom.js";
import { duration, percent, plural } from "./format.js";
import { ImageTray } from "./images.js";
import { codeBlock } from "./markdown.js";

const [form, list, outcome] = ["decision", "questions", "decision-outcome"].map(byId);
const tray = new ImageTray(byId("decision-images"), byId("decision-attach"), byId("decisions"));

const HINTS = {
  choice: "Options, one a line. A description may follow a colon.",
  score: "Levels, one a line, from the lowest.",
};

const fieldsOf = (card) => Object.fromEntries([...card.querySelectorAll("[name]")].map((f) => [f.name, f]));

function addQuestion(values) {
  const card = byId("question").content.firstElementChild.cloneNode(true);
  const fields = fieldsOf(card);
  for (const [name, value] of Object.entries(values)) fields[name].value = value;
  const { type, criteria } = fields;
  type.onchange = () => {
    criteria.parentNode.hidden = criteria.disabled = type.value === "noul";
    criteria.previousSibling.textContent = HINTS[type.value] ?? "";
    fit(criteria);
  };
  card.querySelector("button").onclick = () => {
    card.remove();
    byId("add-question").focus();
  };
  list.append(card);
  type.onchange();
  return fields;
}

/** The question as JSON text, and its options as [key, label]. */
function read(card) {
  const { type: { value: type }, instructions, criteria } = fieldsOf(card);
  const lines = criteria.value.split("\n").map((line) => line.trim()).filter(Boolean);
  const question = { type, instructions: instructions.value };
  if (type === "noul") return { json: JSON.stringify(question) };
  if (type === "score") {
    return { json: JSON.stringify({ ...question, criteria: lines }), options: [...lines.entries()] };
  }
  const pairs = lines.map((line) => line.match(/^(.+?)(?:\s*:\s+(.*))?$/s).slice(1));
  const keys = pairs.map(([key]) => key);
  const twice = keys.find((key, index) => keys.indexOf(key) < index);
  if (twice) throw new Error(`The option “${twice}” is there twice.`);
  // The options' order has a meaning, and an object would sort keys such as "10" and "2".
  const members = pairs.map(([key, text]) => `${JSON.stringify(key)}:${JSON.stringify(text ?? null)}`);
  const json = `${JSON.stringify(question).slice(0, -1)},"criteria":{${members}}}`;
  return { json, options: keys.map((key) => [key, key]) };
}

function answerView(answer, options) {
  const rows = options
    ? options.map(([key, label]) => [label, answer.probabilities[key]])
    : [["Yes", answer.noul], ["No", 1 - answer.noul]];
  const best = Math.max(...rows.map(([, p]) => p));
  const bars = rows.map(([label, p]) =>
    element(p === best ? "li.best" : "li", {}, element("span", { dir: "auto" }, label),
      element("data", { value: p }, percent(p, 1)), meter(p)));
  const notes = [
    answer.type === "score" && `Score ${answer.score.toFixed(2)}, from 0 to ${rows.length - 1}`,
    options && `Confidence ${answer.confidence.toFixed(2)}`,
  ].filter(Boolean);
  return [element("ul.bars", {}, ...bars), element("ul.figures", {}, ...notes.map((text) => element("li", {}, text)))];
}

let edits = 0; // Answers belong to the form as it was sent.

async function decide() {
  const cards = [...list.children];
  if (cards.length === 0) throw new Error("Add a question first.");
  const questions = cards.map(read);
  const body = (images) => [
    `{"state": ${JSON.stringify(byId("state").value)},`,
    ...(images.length > 0 ? [` "images": ${JSON.stringify(images)},`] : []),
    ' "questions": {',
    `${questions.map(({ json }, index) => `  "q${index + 1}": ${json}`).join(",\n")}}}`,
  ].join("\n");
  const [shown, sent, start] = [body(tray.urls.map((url) => `${url.slice(0, 32)}…`)), edits, performance.now()];
  const reply = await (await request("v1/systemone", { body: body(tray.urls) })).json();
  const took = performance.now() - start;
  cards.forEach((card, index) => {
    card.querySelector(".answer").replaceChildren(...answerView(reply.answers[`q${index + 1}`], questions[index].options));
  });
  list.classList.toggle("stale", edits !== sent);
  cards[0].querySelector(".answer").scrollIntoView({ block: "nearest" });
  byId("wire").hidden = false;
  byId("wire").lastChild.replaceChildren(codeBlock(shown, "json"), codeBlock(JSON.stringify(reply, null, 2), "json"));
  const caveat = reply.calibrated ? "" : ". Not calibrated";
  return `${plural(reply.usage.input_tokens, "token")} in ${duration(took)}${caveat}`;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = true;
  Object.assign(outcome, { className: "note", textContent: "Deciding…" });
  try {
    outcome.textContent = await decide();
  } catch (error) {
    Object.assign(outcome, { className: "problem", textContent: error.message });
  }
  form.ariaBusy = null;
};

function edited() {
  ++edits;
  list.classList.add("stale");
}

form.oninput = edited;
new MutationObserver(edited).observe(tray.view, { childList: true });
form.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
};
byId("add-question").onclick = () => addQuestion({}).instructions.focus();

addQuestion({
  instructions: "Which team should take this?",
  criteria: "billing: charges and refunds\ntechnical: faults and outages\nsales: plans and prices",
});
addQuestion({ type: "score", instructions: "How urgent is it?", criteria: "It can wait\nThis week\nToday" });
addQuestion({ type: "noul", instructions: "Is the customer upset?" });

export const decisions = {
  describe: (server) => tray.allow(server.has_vision),
  open: () => form.querySelectorAll("textarea").forEach(fit),
};
