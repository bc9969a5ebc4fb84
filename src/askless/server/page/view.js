// Draws the interview. Text from the model or the user is only ever set as text, never as markup.
const MOST_BUTTONS = 11;
const MOST_BARS = 5;
const OTHER = "(other)";

export const $ = (id) => document.getElementById(id);
const amount = (number) => number.toLocaleString("en", { maximumSignificantDigits: 8 });
const rounded = (number) => amount(Math.abs(number) < 1000 ? Number(number.toPrecision(4)) : Math.round(number));
const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
// As the server words a risk, so that the caption agrees with the result.
const riskPercent = (risk) => (risk < 0.001 ? "under 0.1%" : risk > 0.99 ? "over 99%" : `${(100 * risk).toFixed(risk < 0.0995 ? 1 : 0)}%`);
const labelOf = (choices, value) => choices.find((choice) => choice.value === value)?.label;

const wording = (feature) => (feature.box_of ? `${feature.box_of}: ${feature.text}` : feature.text);
// A phone's number pad has no minus sign, and no "<".
const keyboard = (feature) => (feature.usual?.[0] >= 0 && !feature.takes_text ? "decimal" : "text");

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
  reveal({ unlock: true, question: false, several: false, welcome: false, result: false, back: false, skip: false, finish: false, restart: false });
  write({ problem: message, notice: "" });
  $("token").select();
  $("token").focus();
}

export function show(model, { step, trail, leftAt, welcomed }, { names, answer, previous = [], linked }) {
  const [asking, ended] = [welcomed && step.action === "ask", welcomed && step.action === "stop"];
  const features = new Map(model.features.map((feature) => [feature.name, feature]));
  const answered = trail.filter((entry) => features.has(entry.name));
  const latest = answered.filter((entry) => entry.screen === trail.at(-1).screen && entry.value !== OTHER);
  const remarks = latest.flatMap(({ name }) => (Object.hasOwn(step.warnings, name) ? [step.warnings[name]] : []));
  const together = names.length > 1 || names[0] === model.volunteered;
  const told = !model.hides_belief;
  const believes = told && welcomed && step.prediction !== null;
  reveal({ unlock: false, retry: false, bill: told, history: answered.length, belief: believes, welcome: !welcomed });
  reveal({ question: asking && !together, several: asking && together, skip: asking, finish: asking && !model.return_to, result: ended });
  reveal({ back: welcomed, restart: ended && told && !linked, onward: model.return_to });
  if (model.title) document.title = model.title;
  write({
    title: model.title || (told ? "askless" : ""),
    intro: model.intro,
    closing: model.closing,
    problem: "",
    notice: told && remarks.length ? `${remarks.join(" ")} If that was a slip, go back.` : "",
    cost: told ? amount(step.cost) : "",
    cap: told && model.max_cost !== null ? ` of ${amount(model.max_cost)}` : "",
  });
  $("back").disabled = !trail.length && !leftAt;
  $("answers").replaceChildren(...answered.map((entry) => answerRow(features.get(entry.name), entry.value)));
  if (believes) showBelief(model, stepsTaken(trail, step), step);
  const price = !told ? "" : step.price ? `Costs ${amount(step.price)}` : "Free";
  if (asking && names[0] === model.volunteered) showKnown(model.features, previous[0] ?? []);
  else if (asking && together) showSeveral(names.map((name) => features.get(name)), price, previous);
  else if (asking) showQuestion(features.get(names[0]), step, price, answered.length + 1, answer, previous[0]);
  if (ended) showResult(model, step, answered);
}

// What the screen of several answers holds, one value for each name.
export let filledIn;

function tickBox(text, checked) {
  const input = Object.assign(make("input", ""), { type: "checkbox", checked });
  return [input, make("label", "box", input, text)];
}

function showFields(title, price, rows) {
  write({ "several-text": title, "several-price": price });
  $("fields").replaceChildren(...rows);
  $("several-text").focus();
}

function showKnown(features, previous) {
  const boxes = features.map((feature) => tickBox(wording(feature), previous.includes(feature.name)));
  filledIn = () => [features.filter((_, index) => boxes[index][0].checked).map((feature) => feature.name)];
  showFields("What is known already?", "", [make("fieldset", "", ...boxes.map(([, label]) => label))]);
}

function showSeveral(features, price, previous) {
  const groups = new Map();
  const alone = features.every((feature) => feature.box_of && feature.box_of === features[0].box_of);
  const readers = features.map((feature, index) => {
    const [read, element] = field(feature, previous[index]);
    const key = feature.box_of ?? feature;
    if (!groups.has(key)) groups.set(key, make("fieldset", "", feature.box_of && !alone ? make("legend", "", key) : ""));
    groups.get(key).append(element);
    return read;
  });
  filledIn = () => readers.map((read) => read());
  showFields(alone ? features[0].box_of : "Answer these together. Leave empty what you cannot get.", price, groups.values());
}

function field(feature, previous) {
  if (feature.box_of) {
    const [input, label] = tickBox(feature.text, previous === 1);
    return [() => Number(input.checked), label];
  }
  const listed = feature.closed || feature.type === "category";
  const options = feature.closed ? feature.options : [...feature.options, { label: "None of these", value: OTHER }];
  const control = listed ? make("select", "", ...listOptions(options, previous)) : make("input", "");
  if (!listed) Object.assign(control, { value: previous ?? "", inputMode: keyboard(feature) });
  const text = feature.unit ? `${feature.text} (${feature.unit})` : feature.text;
  const read = () => (!control.value.trim() ? null : listed ? JSON.parse(control.value) : control.value.trim());
  return [read, make("label", "", text, control, feature.help && make("span", "hint", feature.help))];
}

function listOptions(options, previous) {
  const listed = options.map(({ label, value }) => new Option(label, JSON.stringify(value), false, value === previous));
  return [new Option("Choose…", ""), ...listed];
}

// The columns of a panel share one step, which counts once.
function stepsTaken(trail, current) {
  const steps = [...trail.map((entry) => entry.step), current];
  return steps.filter((step, index) => step.prediction !== null && step.feature !== steps[index + 1]?.feature);
}

function answerRow(feature, value) {
  const text = value === null ? "Skipped" : (labelOf(feature.options, value) ?? `${value} ${feature.unit}`);
  return make("div", "", make("dt", "", wording(feature)), make("dd", value === null ? "skipped" : "", text));
}

function showQuestion(feature, step, price, number, answer, previous) {
  const { options } = feature;
  const numeric = feature.type === "number";
  const listed = options.length > MOST_BUTTONS;
  const buttons = options.length > 0 && !listed;
  write({
    count: `Question ${number}`,
    price: !price || !step.price || step.feature === feature.name ? price : `${price} for all of ${step.feature}`,
    text: feature.text,
    help: feature.help,
    unit: feature.unit,
    usual: numeric && price ? `Past cases had ${feature.takes_text ? feature.usual_text : feature.usual.map(amount).join(" to ")}` : "",
    other: numeric ? "Another number" : "None of these",
  });
  const choices = buttons ? options.map((option) => optionButton(option, feature, answer, previous)) : [];
  $("options").replaceChildren(...choices);
  $("options").className = options.every((option) => option.label.length <= 3) && !feature.unit ? "scale" : "";
  $("list").replaceChildren(...listOptions(listed ? options : [], previous));
  $("value").value = previous ?? "";
  $("value").inputMode = keyboard(feature);

  const type = () => {
    reveal({ entry: true, field: true, list: false, usual: true, other: false });
    $("value").focus();
    $("value").select();
  };
  $("other").onclick = numeric ? type : () => answer(OTHER);
  const limited = feature.minimum !== null && feature.maximum !== null;
  const closed = feature.closed || (limited && options.length > feature.maximum - feature.minimum);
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
    write({ target: "Finished", answer: /^thank/i.test(model.closing) ? "Done" : "Thank you", confidence: model.closing ? "" : "That is all we need to ask.", reason: summary });
  } else if (typeof step.prediction === "object") {
    write({ target: "Result", answer: "Finished", confidence: "", reason: `${summary} Stopped: ${step.reason}.` });
  } else {
    const label = labelOf(model.outcomes, step.prediction) ?? (step.probabilities ? step.prediction : undefined);
    write({
      target: step.benefits ? `Best choice for ${model.target}` : `Result: ${model.target}`,
      answer: step.risk_text ?? label ?? rounded(step.prediction),
      confidence: confidence(model, step, label),
      reason: `${summary} Stopped: ${step.reason}.`,
    });
  }
  $("answer").focus();
}

function confidence(model, step, label) {
  const parts = [];
  const covered = `With ${amount(100 * model.coverage)}% coverage:`;
  if (!step.risk_text && step.probabilities && Object.hasOwn(step.probabilities, label)) parts.push(`Probability ${percent(step.probabilities[label])}.`);
  if (step.spread !== null && !label) parts.push(`Unseen values could move it by about ${rounded(step.spread)}.`);
  if (step.prediction_set) parts.push(`${covered} ${step.prediction_set.map((value) => labelOf(model.outcomes, value)).join(" or ")}.`);
  if (step.interval && !step.interval.includes(null)) parts.push(`${covered} ${step.interval.map(rounded).join(" to ")}.`);
  else if (step.interval) parts.push("No interval: there are too few answers, or calibration rows, to promise one.");
  return parts.join(" ");
}

function showBelief(model, steps, step) {
  if (typeof step.prediction === "object") return showTargets(step);
  if (model.risk_of) return showRisk(model.risk_of, steps.map((one) => one.risk));
  const scoresOf = (one) => one.probabilities ?? one.benefits;
  const likeliest = Object.entries(step.probabilities ?? {}).sort((a, b) => b[1] - a[1])[0]?.[0];
  const leader = labelOf(model.outcomes, step.prediction) ?? likeliest;
  const written = step.probabilities ? percent : rounded;
  const values = steps.map((one) => (leader === undefined ? one.prediction : scoresOf(one)[leader]));
  let [title, subject] = ["Estimate of", "Estimate"];
  if (step.probabilities) [title, subject] = ["Chances for", `Chance of ${leader}`];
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

function showRisk(subject, risks) {
  const [first, now] = [riskPercent(risks[0]), riskPercent(risks.at(-1))];
  write({ "belief-title": `Risk of ${subject}`, caption: `From ${first} at the start to ${now} now` });
  $("bars").replaceChildren(make("p", "estimate", now));
  reveal({ movement: risks.length > 1 });
  drawLine(risks, [0, 1]);
}

function showTargets({ prediction, errors, probabilities }) {
  const rows = Object.entries(prediction).map(([name, value]) => {
    const chances = Object.hasOwn(probabilities ?? {}, name) && Object.values(probabilities[name]);
    const text = chances ? `${value} (${percent(Math.max(...chances))})` : `${rounded(value)} ± ${rounded(Number(errors[name].toPrecision(2)))}`;
    return make("div", "bar", make("span", "", name), make("span", "score", text));
  });
  write({ "belief-title": "Estimates" });
  $("bars").replaceChildren(...rows);
  reveal({ movement: false });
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
