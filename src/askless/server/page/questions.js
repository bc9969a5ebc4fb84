// Draws the questions of one screen, and reads back what was entered.
// A value is null if it cannot be had, and undefined while nothing has been entered.
import { $, amount, make, reveal, write } from "./dom.js";

export const OTHER = "(other)";
const MOST_BUTTONS = 11;

export const wording = (feature) => (feature.box_of ? `${feature.box_of}: ${feature.text}` : feature.text);
// A phone's number pad has no minus sign, and no "<".
const keyboard = (feature) => (feature.usual?.[0] >= 0 && !feature.takes_text ? "decimal" : "text");

// Returns what the present screen holds, one value for each of its names.
export let entered = () => [];

// The boxes of a tick-all question are one question.
export function asQuestions(features) {
  const questions = new Map();
  for (const feature of features) questions.set(feature.question, [...(questions.get(feature.question) ?? []), feature]);
  return [...questions.values()];
}

function tickBox(text, checked, className = "box") {
  const input = Object.assign(make("input", ""), { type: "checkbox", checked });
  return { input, label: make("label", className, input, text) };
}

function showFields(title, count, price, rows) {
  write({ "several-text": title, "several-count": count, "several-price": price });
  $("fields").replaceChildren(...rows);
  $("several-text").focus();
}

export function showKnown(features, previous = []) {
  const boxes = features.map((feature) => tickBox(wording(feature), previous?.includes(feature.name)));
  entered = () => [features.filter((_, index) => boxes[index].input.checked).map((feature) => feature.name)];
  showFields("What is known already?", "", "", [make("fieldset", "", ...boxes.map((box) => box.label))]);
}

export function showSeveral(features, number, price, previous) {
  const questions = asQuestions(features);
  const isAlone = questions.length === 1;
  const parts = questions.map((own) => {
    const values = own.map((feature) => previous[features.indexOf(feature)]);
    const part = own[0].box_of ? boxes(own, values, isAlone) : field(own[0], values[0]);
    return isAlone || own[0].required ? part : withUnavailable(part, own, values);
  });
  entered = () => {
    const values = parts.flatMap((part) => part.read());
    return features.map((feature) => values[questions.flat().indexOf(feature)]);
  };
  const title = isAlone ? features[0].box_of : "Answer these together. Leave empty what you cannot get.";
  const count = isAlone ? `Question ${number}` : `Questions ${number} to ${number + questions.length - 1}`;
  showFields(title, count, price, parts.map((part) => part.element));
}

// Among other questions, boxes that are all empty are no answer, so "none" has a box of its own.
function boxes(features, previous, isAlone) {
  const own = features.map((feature, index) => tickBox(feature.text, previous[index] === 1));
  const none = tickBox("None of these", previous.every((value) => value === 0));
  for (const box of own) box.input.onchange = () => (none.input.checked = false);
  none.input.onchange = () => own.forEach((box) => (box.input.checked = false));
  const help = make("p", "hint", features[0].help);
  const labels = own.map((box) => box.label);
  const children = isAlone ? [help, ...labels] : [make("legend", "", features[0].box_of), help, ...labels, none.label];
  const isAnswered = () => own.some((box) => box.input.checked) || none.input.checked;
  return {
    element: make("fieldset", "", ...children),
    read: () => own.map((box) => (isAnswered() ? Number(box.input.checked) : undefined)),
  };
}

function field(feature, previous) {
  const isListed = feature.closed || feature.type === "category";
  const options = feature.closed ? feature.options : [...feature.options, { label: "None of these", value: OTHER }];
  const control = isListed ? make("select", "", ...listOptions(options, previous)) : make("input", "typed");
  if (!isListed) Object.assign(control, { value: previous ?? "", inputMode: keyboard(feature), autocomplete: "off" });
  const text = feature.unit ? `${feature.text} (${feature.unit})` : feature.text;
  return {
    element: make("fieldset", "", make("label", "", text, control, make("span", "hint", feature.help))),
    read: () => [valueOf(control)],
  };
}

function withUnavailable({ element, read }, features, previous) {
  const controls = [...element.querySelectorAll("input, select")];
  const { input, label } = tickBox("Unavailable", previous[0] === null, "box unavailable");
  input.onchange = () => controls.forEach((control) => (control.disabled = input.checked));
  input.onchange();
  element.append(label);
  return { element, read: () => (input.checked ? features.map(() => null) : read()) };
}

function valueOf(control) {
  const text = control.value.trim();
  if (!text) return undefined;
  return control.tagName === "SELECT" ? JSON.parse(text) : text;
}

function listOptions(options, previous) {
  const listed = options.map(({ label, value }) => new Option(label, JSON.stringify(value), false, value === previous));
  return [new Option("Choose…", ""), ...listed];
}

export function showQuestion(feature, number, price, answer, previous) {
  const { options } = feature;
  const isNumber = feature.type === "number";
  const isListed = options.length > MOST_BUTTONS;
  const hasButtons = options.length > 0 && !isListed;
  const usual = feature.takes_text ? feature.usual_text : feature.usual?.map(amount).join(" to ");
  write({
    count: `Question ${number}`,
    price,
    text: feature.text,
    help: feature.help,
    unit: feature.unit,
    usual: isNumber && price ? `Past cases had ${usual}` : "",
    other: isNumber ? "Another number" : "None of these",
  });
  const buttons = hasButtons ? options.map((option) => optionButton(option, feature, answer, previous)) : [];
  $("options").replaceChildren(...buttons);
  $("options").className = options.every((option) => option.label.length <= 3) && !feature.unit ? "scale" : "";
  $("list").replaceChildren(...listOptions(isListed ? options : [], previous));
  $("value").value = previous ?? "";
  $("value").inputMode = keyboard(feature);
  entered = () => [$("entry").hidden ? undefined : valueOf($($("list").hidden ? "value" : "list"))];

  const type = () => {
    reveal({ entry: true, field: true, list: false, usual: true, other: false });
    $("value").focus();
    $("value").select();
  };
  $("other").onclick = isNumber ? type : () => answer([OTHER]);
  const isLimited = feature.minimum !== null && feature.maximum !== null;
  const isClosed = feature.closed || (isLimited && options.length > feature.maximum - feature.minimum);
  reveal({ options: hasButtons, entry: isListed, list: isListed, field: false, usual: false, other: !isClosed });
  if (!options.length || (isNumber && typeof previous === "string")) type();
  else $(isListed ? "list" : "text").focus();
  // The focus may not have moved, in which case a screen reader would say nothing.
  write({ announcement: options.length ? "" : `Question ${number}: ${feature.text}` });
}

function optionButton(option, feature, answer, previous) {
  const isBare = feature.type === "number" && option.label === String(option.value);
  const button = make("button", "option", `${option.label} ${isBare ? feature.unit : ""}`.trim());
  Object.assign(button, { type: "button", onclick: () => answer([option.value]) });
  if (option.value === previous) Object.assign(button, { className: "option chosen", ariaPressed: "true" });
  return button;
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
