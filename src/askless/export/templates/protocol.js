const part = (id) => document.getElementById(id);
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text, dir: "auto" });
const RELATIONS = {
  "": () => true,
  "=": (value, values) => values.includes(value),
  "!=": (value, values) => !values.includes(value),
  "<": (value, [limit]) => value < limit,
  "<=": (value, [limit]) => value <= limit,
  ">": (value, [limit]) => value > limit,
  ">=": (value, [limit]) => value >= limit,
};
const answers = []; // in the order of asking; the value of what was unavailable is null

function holds(condition, known) {
  const { operator, parts, column, relation, values } = condition;
  if (operator === "not") return !holds(parts[0], known);
  if (operator) return parts[operator === "and" ? "every" : "some"]((each) => holds(each, known));
  if (relation === undefined) return known.has(column);
  return typeof known.get(column) === "number" && RELATIONS[relation](known.get(column), values);
}

// Follow the answers from the root, up to the next question or a leaf.
function nextStep() {
  const known = new Map();
  for (let node = protocol.root; ; node = node.branches.find(({ when }) => holds(when, known)).next) {
    for (const order of node.orders) {
      for (const column of holds(order.when, known) ? order.columns : []) {
        if (known.size === answers.length) return { order, column };
        known.set(column, answers[known.size].value);
      }
    }
    if (node.result) return node;
  }
}

function ask(order, column) {
  const { name, text, hint, choices, limits, markers, required } = protocol.questions[column];
  const give = (value, label) => {
    const known = markers.includes(value) ? null : value;
    answers.push({ text, label, value: known, warning: warningAbout(protocol.questions[column], known, label) });
    show();
    if (part("number").offsetParent) part("number").focus();
  };
  const price = order.price && column === order.columns[0] && `cost ${order.price}`;
  part("asking").dataset.feature = name;
  part("price").textContent = [order.name !== text && order.name, price].filter(Boolean).join(" · ");
  part("question").textContent = text;
  part("hint").textContent = hint;
  part("fault").textContent = "";
  const button = ([value, label]) =>
    Object.assign(element("button", label), { type: "button", onclick: () => give(value, label) });
  part("choices").replaceChildren(...choices.map(button));
  part("typing").hidden = choices.length > 0;
  part("number").value = "";
  part("unavailable").hidden = required;
  part("unavailable").onclick = () => give(null, "unavailable");
  part("asking").onsubmit = (event) => {
    event.preventDefault();
    const [typed, value] = [part("number").value.trim(), numberOf(part("number").value)];
    const fault = Number.isNaN(value) ? "Type a plain number, such as 4.5."
      : value < (limits[0] ?? value) ? `Use ${limits[0]} or more.`
      : value > (limits[1] ?? value) ? `Use ${limits[1]} or less.` : "";
    part("fault").textContent = fault;
    if (!fault) give(value, typed);
  };
}

// As `askless next` does, point out a value that is unlike any in training. A slip of unit would be.
function warningAbout({ text, usual, usual_text: range, other }, value, label) {
  if (value !== null && usual && (value < usual[0] || value > usual[1])) return `“${text}” is ${label}, but training had only ${range}.`;
  return value !== null && value === other ? `“${text}” is none of the answers of training, so it counts as “other”.` : "";
}

// An input of the type "number" would silently drop the > of >6, and the comma of 4,5.
function numberOf(typed) {
  const isPlain = /^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*$/i.test(typed);
  const mayGroupThousands = /^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$/.test(typed);
  return isPlain && !mayGroupThousands ? Number(typed.replace(",", ".")) : NaN;
}

function show() {
  const { order, column, result } = nextStep();
  part("asking").hidden = Boolean(result);
  part("result").hidden = !result;
  part("back").hidden = part("restart").hidden = !answers.length;
  part("history").replaceChildren(...answers.flatMap(({ text, label }) => [element("dt", text), element("dd", label)]));
  const warnings = answers.map(({ warning }) => warning);
  if (result && answers.length && answers.every(({ value }) => value === null)) {
    warnings.push("Nothing was available, so the answer is that for an unknown case.");
  }
  part("warnings").textContent = warnings.filter(Boolean).join(" ");
  if (!result) return ask(order, column);
  part("answer").textContent = result.answer;
  part("figures").textContent = result.figures.join(" · ");
}

part("back").onclick = () => show(answers.pop());
part("restart").onclick = () => show(answers.splice(0));
show();
