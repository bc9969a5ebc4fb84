// Draws the interview as it stands: the open screen or the result, the belief, and the list of answers.
import { confidence, rounded, showBelief } from "./belief.js";
import { $, amount, labelOf, make, reveal, write } from "./dom.js";
import { OTHER, asQuestions, showKnown, showQuestion, showSeveral, wording } from "./questions.js";

const SCREENS = ["unlock", "welcome", "question", "several", "result"];
const BUTTONS = ["back", "skip", "retry", "finish", "restart"];

// Shows these of the screens and buttons, and hides the others.
function only(shown) {
  reveal(Object.fromEntries([...SCREENS, ...BUTTONS].map((id) => [id, shown[id]])));
}

// The server names a column, where the respondent has seen its wording.
function inWording(model, message) {
  const worded = (model?.features ?? []).filter((feature) => wording(feature) !== feature.name);
  const feature = worded.find(({ name }) => message.startsWith(`'${name}'`));
  return feature ? `“${wording(feature)}”${message.slice(feature.name.length + 2)}` : message;
}

export function complain(model, message) {
  write({ problem: inWording(model, message) });
  if (!$("question").hidden && !$("entry").hidden) $("value").focus();
}

export function lock(message) {
  only({ unlock: true });
  write({ problem: message, notice: "" });
  $("token").select();
  $("token").focus();
}

// `screen` has the names that are open, the values to show in them, and what the buttons do.
export function show(model, state, screen) {
  const { step, answers, welcomed } = state;
  const features = new Map(model.features.map((feature) => [feature.name, feature]));
  const isTold = !model.hides_belief;
  const isAsking = welcomed && screen.names.length > 0;
  const hasEnded = welcomed && !isAsking;
  const isTogether = screen.names.length > 1 || screen.names[0] === model.volunteered;
  const isOptional = !screen.names.some((name) => features.get(name)?.required);
  const isSealed = hasEnded && !isTold && step.has_answers;
  only({
    welcome: !welcomed,
    question: isAsking && !isTogether,
    several: isAsking && isTogether,
    result: hasEnded,
    back: welcomed && !isSealed,
    skip: isAsking && isOptional,
    finish: isAsking && isOptional && !model.return_to && !state.editing,
    restart: !screen.isLinked && (hasEnded || answers.length > 0),
  });
  $("back").disabled = !screen.canGoBack;
  if (model.title) document.title = model.title;
  const warnings = isTold ? Object.entries(step.warnings) : [];
  const remarks = warnings.filter(([name]) => !answers.some((own) => own.name === name && own.value === OTHER));
  const notice = remarks.map(([, remark]) => inWording(model, remark)).join(" ");
  write({
    title: model.title || (isTold ? "askless" : ""),
    intro: model.intro,
    problem: "",
    announcement: "",
    notice: notice && `${notice} If that was a slip, change the answer below.`,
    cost: isTold ? amount(step.cost) : "",
    cap: isTold && model.max_cost !== null ? ` of ${amount(model.max_cost)}` : "",
  });

  const questions = asQuestions(answers.flatMap(({ name }) => features.get(name) ?? []));
  const believes = isTold && welcomed && step.prediction !== null;
  reveal({ bill: isTold, history: questions.length, belief: believes });
  $("answers").replaceChildren(...questions.map((own) => answerRow(own, answers, screen.edit)));
  if (believes) showBelief(model, state.beliefs, step);
  if (isAsking) showOpen(model, state, screen, features, questions);
  else clearFields();
  if (hasEnded) showResult(model, step);
  dispatchEvent(new Event("screenchange"));
}

function showOpen(model, state, { names, previous, answer }, features, answered) {
  if (names[0] === model.volunteered) return showKnown(model.features, previous[0]);
  const open = names.map((name) => features.get(name));
  const place = answered.findIndex(([first]) => first.question === open[0].question);
  const number = 1 + (place < 0 ? answered.length : place);
  const { step } = state;
  let price = model.hides_belief || state.editing ? "" : step.price ? `Costs ${amount(step.price)}` : "Free";
  if (open.length > 1) return showSeveral(open, number, price, previous);
  if (price && step.price && step.feature !== names[0]) price += ` for all of ${step.feature}`;
  showQuestion(open[0], number, price, answer, previous[0]);
}

function clearFields() {
  for (const id of ["fields", "options", "list", "text"]) $(id).replaceChildren();
  $("value").value = "";
}

function answerRow(features, answers, edit) {
  const values = features.map(({ name }) => answers.find((own) => own.name === name).value);
  const [first] = features;
  const title = first.box_of ?? first.text;
  const ticked = features.filter((_, index) => values[index]).map((feature) => feature.text);
  let text = labelOf(first.options, values[0]) ?? `${values[0]} ${first.unit}`;
  if (first.box_of) text = ticked.join(", ") || "None of these";
  const isSkipped = values[0] === null;
  const button = make("button", "edit", isSkipped ? "Skipped" : text.trim());
  button.title = `Change the answer to: ${title}`;
  button.onclick = () => edit(features.map((feature) => feature.name));
  return make("div", "", make("dt", "", title), make("dd", isSkipped ? "skipped" : "", button));
}

function showResult(model, step) {
  const texts = { target: "Result", answer: "Finished", confidence: "", reason: `Stopped: ${step.reason}.` };
  if (model.hides_belief) {
    const answer = /^thank/i.test(model.closing) ? "Done" : "Thank you";
    Object.assign(texts, { target: "Finished", answer, reason: "" });
    texts.confidence = model.closing ? "" : "That is all we need to ask.";
  } else if (step.prediction !== null && typeof step.prediction !== "object") {
    const label = labelOf(model.outcomes, step.prediction) ?? (step.probabilities ? step.prediction : undefined);
    texts.target = step.benefits ? `Best choice for ${model.target}` : `Result: ${model.target}`;
    texts.answer = step.risk_text ?? label ?? rounded(step.prediction);
    texts.confidence = confidence(model, step, label);
  }
  if (!step.has_answers && step.prediction === null) {
    const advice = "Nothing was answered. To give an answer, go back.";
    Object.assign(texts, { target: "Finished", answer: "No result", confidence: advice, reason: "" });
  } else if (!step.has_answers) {
    texts.confidence = "Nothing was answered, so this holds for a case of which nothing is known.";
  }
  write({ ...texts, closing: step.has_answers ? model.closing : "" });
  const because = step.because ?? [];
  $("because").replaceChildren(...because.map((own) => make("li", "", reasonInWording(model, own))));
  reveal({ why: because.length, onward: model.return_to && step.has_answers });
  $("answer").focus();
}

function reasonInWording(model, { feature: name, value, text }) {
  const feature = model.features.find((own) => own.name === name);
  const label = feature.options.find((option) => String(option.value) === value)?.label ?? value;
  const start = `${name} = ${value}`;
  return text.startsWith(start) ? `${wording(feature)} = ${label}${text.slice(start.length)}` : text;
}
