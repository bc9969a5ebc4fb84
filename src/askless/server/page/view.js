// Draws the interview. Text from the model or the user is only ever set as text, never as markup.
const MOST_BUTTONS = 11;
const MOST_BARS = 5;
const OTHER = "(other)";

export const $ = (id) => document.getElementById(id);
const amount = (number) => number.toLocaleString("en", { maximumSignificantDigits: 8 });
const rounded = (number) => amount(Math.abs(number) < 1000 ? Number(number.toPrecision(4)) : Math.round(number));
const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
const labelOf = (choices, value) => choices.find((choice) => choice.value === value)?.label;

// The second click of a double click would land on whatever is shown next.
export const once = (act) => (event) => event.detail < 2 && act();

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function reveal(shown) {
  for (const [id, visible] of Object.entries(shown)) $(id).hidden = !visible;
}

function write(texts) {
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;
}

export function complain(message) {
  write({ problem: message });
  if (!$("question").hidden && !$("entry").hidden) $("value").focus();
}

export function lock(message) {
  reveal({ unlock: true, question: false, result: false, back: false, skip: false, finish: false, restart: false });
  write({ problem: message, notice: "" });
  $("token").select();
  $("token").focus();
}

export function show(model, { step, trail, leftAt }, name, answer, previous) {
  const asking = step.action === "ask";
  const features = new Map(model.features.map((feature) => [feature.name, feature]));
  const remark = Object.entries(step.warnings).find(([column]) => column === trail.at(-1)?.name);
  reveal({ unlock: false, retry: false, bill: true, back: true, history: trail.length, belief: !model.hides_belief });
  reveal({ question: asking, skip: asking, finish: asking, result: !asking, restart: !asking });
  write({
    problem: "",
    notice: remark && trail.at(-1).value !== OTHER ? `${remark[1]} If that was a slip, go back.` : "",
    cost: amount(step.cost),
    cap: model.max_cost === null ? "" : ` of ${amount(model.max_cost)}`,
  });
  $("back").disabled = !trail.length && !leftAt;
  $("answers").replaceChildren(...trail.map((entry) => answerRow(features.get(entry.name), entry.value)));
  if (!model.hides_belief) showBelief(model, stepsTaken(trail, step), step);
  if (asking) showQuestion(features.get(name), step, trail.length + 1, answer, previous);
  else showResult(model, step, trail);
}

// The columns of a panel share one step, which counts once.
function stepsTaken(trail, current) {
  const steps = [...trail.map((entry) => entry.step), current];
  return steps.filter((step, index) => step.feature !== steps[index + 1]?.feature);
}

function answerRow(feature, value) {
  const text = value === null ? "Skipped" : (labelOf(feature.options, value) ?? `${value} ${feature.unit}`);
  return make("div", "", make("dt", "", feature.text), make("dd", value === null ? "skipped" : "", text));
}

function showQuestion(feature, step, number, answer, previous) {
  const { options } = feature;
  const numeric = feature.type === "number";
  const listed = options.length > MOST_BUTTONS;
  const buttons = options.length > 0 && !listed;
  const price = step.price ? `Costs ${amount(step.price)}` : "Free";
  write({
    count: `Question ${number}`,
    price: step.feature === feature.name ? price : `${price} for all of ${step.feature}`,
    text: feature.text,
    help: feature.help,
    unit: feature.unit,
    usual: numeric ? `Usually ${amount(feature.usual[0])} to ${amount(feature.usual[1])}` : "",
    other: numeric ? "Another number" : "None of these",
  });
  const choices = buttons ? options.map((option) => optionButton(option, feature, answer, previous)) : [];
  $("options").replaceChildren(...choices);
  $("options").className = options.every((option) => option.label.length <= 3) && !feature.unit ? "scale" : "";
  $("list").replaceChildren(
    new Option("Choose…", ""),
    ...(listed ? options : []).map(({ label, value }) => new Option(label, JSON.stringify(value), false, value === previous)),
  );
  $("value").value = previous ?? "";
  // A phone's number pad has no minus sign.
  $("value").inputMode = numeric && feature.usual[0] >= 0 ? "decimal" : "text";

  const type = () => {
    reveal({ entry: true, field: true, list: false, usual: true, other: false });
    $("value").focus();
    $("value").select();
  };
  $("other").onclick = numeric ? type : () => answer(OTHER);
  const limited = feature.minimum !== null && feature.maximum !== null;
  const closed = limited && options.length > feature.maximum - feature.minimum;
  reveal({ options: buttons, entry: listed, list: listed, field: false, usual: false, other: !closed });
  if (!options.length) type();
  else $(listed ? "list" : "text").focus();
}

function optionButton(option, feature, answer, previous) {
  const bare = feature.type === "number" && option.label === String(option.value);
  const button = make("button", option.value === previous ? "option chosen" : "option", `${option.label} ${bare ? feature.unit : ""}`.trim());
  button.type = "button";
  button.onclick = once(() => answer(option.value));
  return button;
}

export function entered() {
  const text = $($("list").hidden ? "value" : "list").value.trim();
  if (!text) return complain("Give an answer, or press Skip.");
  return $("list").hidden ? text : JSON.parse(text);
}

function showResult(model, step, trail) {
  const count = trail.filter((entry) => entry.value !== null).length;
  const summary = `${count} ${count === 1 ? "answer" : "answers"} given.`;
  if (model.hides_belief) {
    write({ target: "Finished", answer: "Thank you", confidence: "That is all we need to ask.", reason: summary });
  } else {
    const label = labelOf(model.outcomes, step.prediction);
    write({
      target: step.benefits ? `Best choice for ${model.target}` : `Result: ${model.target}`,
      answer: label ?? rounded(step.prediction),
      confidence: confidence(model, step, label),
      reason: `${summary} Stopped: ${step.reason}.`,
    });
  }
  $("answer").focus();
}

function confidence(model, step, label) {
  const parts = [];
  const covered = `With ${amount(100 * model.coverage)}% coverage:`;
  if (step.probabilities) parts.push(`Probability ${percent(step.probabilities[label])}.`);
  if (step.spread !== null && !label) parts.push(`Unseen values could move it by about ${rounded(step.spread)}.`);
  if (step.prediction_set) parts.push(`${covered} ${step.prediction_set.map((value) => labelOf(model.outcomes, value)).join(" or ")}.`);
  if (step.interval && !step.interval.includes(null)) parts.push(`${covered} ${step.interval.map(rounded).join(" to ")}.`);
  return parts.join(" ");
}

function showBelief(model, steps, step) {
  const scoresOf = (one) => one.probabilities ?? one.benefits;
  const leader = labelOf(model.outcomes, step.prediction);
  const written = step.probabilities ? percent : rounded;
  const values = steps.map((one) => (leader === undefined ? one.prediction : scoresOf(one)[leader]));
  let [title, subject] = ["Estimate of", "Estimate"];
  if (step.probabilities) [title, subject] = ["Belief about", `Chance of ${leader}`];
  if (step.benefits) [title, subject] = ["Relative benefit for", `Benefit of ${leader}`];
  write({
    "belief-title": `${title} ${model.target}`,
    caption: `${subject}: from ${written(values[0])} at the start to ${written(values.at(-1))} now`,
  });
  const rows = leader === undefined ? [make("p", "estimate", rounded(step.prediction))] : bars(scoresOf(step), leader, written);
  $("bars").replaceChildren(...rows);
  reveal({ movement: values.length > 1 });
  drawLine(values, step.probabilities ? [0, 1] : [Math.min(...values), Math.max(...values)]);
}

function bars(scores, leader, written) {
  const ranked = Object.entries(scores).sort((a, b) => b[1] - a[1]);
  const [low, high] = written === percent ? [0, 1] : [ranked.at(-1)[1], ranked[0][1]];
  return ranked
    .filter(([label], place) => place < MOST_BARS || label === leader)
    .map(([label, score]) => {
      const fill = make("span", "fill");
      fill.style.width = `${(100 * (score - low)) / (high - low || 1)}%`;
      const parts = [make("span", "", label), make("span", "score", written(score)), make("span", "track", fill)];
      return make("div", label === leader ? "bar leader" : "bar", ...parts);
    });
}

function drawLine(values, [low, high]) {
  const shape = (tag, attributes) => {
    const element = document.createElementNS($("chart").namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  };
  const points = values.map((value, index) => [
    6 + (288 * index) / Math.max(values.length - 1, 1),
    high > low ? 94 - (88 * (value - low)) / (high - low) : 50,
  ]);
  $("chart").replaceChildren(
    ...[6, 50, 94].map((y) => shape("line", { x1: 6, x2: 294, y1: y, y2: y })),
    shape("polygon", { points: [[6, 94], ...points, [294, 94]].join(" ") }),
    shape("polyline", { points: points.join(" ") }),
    ...points.slice(values.length > 30 ? -1 : 0).map(([cx, cy]) => shape("circle", { cx, cy, r: 3.5 })),
  );
}

// Arrow keys move among the answers, as they do in a group of radio buttons.
$("question").onkeydown = (event) => {
  const move = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const buttons = [...$("options").children];
  const place = buttons.indexOf(event.target);
  if (!move || event.altKey || !buttons.length || (place < 0 && event.target !== $("text"))) return;
  event.preventDefault();
  buttons.at(place < 0 ? Math.min(move, 0) : (place + move) % buttons.length).focus();
};
