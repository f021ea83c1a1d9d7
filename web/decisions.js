// The decisions tab: a form for /v1/systemone, with each answer beside its question.

import { chosenModel, request } from "./api.js";
import { Tray, withFiles } from "./attachments.js";
import { bars, byId, element, fit, submitOnCtrlEnter } from "./dom.js";
import { duration, plural } from "./format.js";
import { codeBlock } from "./markdown.js";
import { draftsOf, keepDraft } from "./store.js";

const [form, list, outcome] = ["decision", "questions", "decision-outcome"].map(byId);
const tray = new Tray(byId("decision-attached"), byId("decision-attach"), byId("decisions"));

const HINTS = {
  choice: "Options, one a line. A description may follow a colon.",
  score: "Levels, one a line, from the lowest.",
};

const EXAMPLE = {
  state: "I was charged twice for my subscription this morning, and my rent is due tomorrow. Please fix it today!",
  questions: [
    {
      instructions: "Which team should take this?",
      criteria: "billing: charges and refunds\ntechnical: faults and outages\nsales: plans and prices",
    },
    { type: "score", instructions: "How urgent is it?", criteria: "It can wait\nThis week\nToday" },
    { type: "noul", instructions: "Is the customer upset?" },
  ],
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
    keepForm();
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
  const notes = [
    answer.type === "score" && `Score ${answer.score.toFixed(2)}, from 0 to ${rows.length - 1}`,
    options && `Confidence ${answer.confidence.toFixed(2)}`,
  ].filter(Boolean);
  return [bars(rows.map(([label, p]) => [label, p, p === best])),
    element("ul.figures", {}, ...notes.map((text) => element("li", {}, text)))];
}

let edits = 0; // Answers belong to the form as it was sent.

async function decide() {
  const cards = [...list.children];
  if (cards.length === 0) throw new Error("Add a question first.");
  const questions = cards.map(read);
  const state = withFiles(tray.files, byId("state").value);
  const body = (images) => [
    `{"state": ${JSON.stringify(state)},`,
    ...(chosenModel() ? [` "model": ${JSON.stringify(chosenModel())},`] : []),
    ...(images.length > 0 ? [` "images": ${JSON.stringify(images)},`] : []),
    ' "questions": {',
    `${questions.map(({ json }, index) => `  "q${index + 1}": ${json}`).join(",\n")}}}`,
  ].join("\n");
  const [shown, sent, start] = [body(tray.images.map((url) => `${url.slice(0, 32)}…`)), edits, performance.now()];
  const reply = await (await request("v1/systemone", { body: body(tray.images) })).json();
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

function keepForm() {
  const values = (card) => Object.fromEntries(Object.entries(fieldsOf(card)).map(([name, field]) => [name, field.value]));
  keepDraft("decisions", "form", { state: byId("state").value, questions: [...list.children].map(values) });
}

form.oninput = () => {
  edited();
  keepForm();
};
tray.onchange = () => {
  edited();
  keepDraft("decisions", "attached", tray.contents);
};
submitOnCtrlEnter(form);
byId("add-question").onclick = () => addQuestion({}).instructions.focus();

const fitAll = () => form.querySelectorAll("textarea").forEach(fit);

draftsOf("decisions").then((drafts) => {
  const { state, questions } = drafts.get("form") ?? EXAMPLE;
  if (edits === 0) byId("state").value = state;
  questions.forEach(addQuestion);
  tray.set(drafts.get("attached"));
  fitAll();
});

export const decisions = { describe: () => list.classList.add("stale"), open: fitAll };
