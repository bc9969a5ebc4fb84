// Draws what the model believes, and how that has moved.
import { $, amount, labelOf, make, reveal, write } from "./dom.js";

const MOST_BARS = 5;

export const rounded = (number) => amount(Math.abs(number) < 1000 ? Number(number.toPrecision(4)) : Math.round(number));
const percent = (share) => (share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
// As the server words a risk, so that the caption agrees with the result.
const riskPercent = (risk) => (risk < 0.001 ? "under 0.1%" : risk > 0.99 ? "over 99%" : `${(100 * risk).toFixed(risk < 0.0995 ? 1 : 0)}%`);

export function confidence(model, step, label) {
  const parts = [];
  const covered = `With ${amount(100 * model.coverage)}% coverage:`;
  if (!step.risk_text && step.probabilities && Object.hasOwn(step.probabilities, label)) parts.push(`Probability ${percent(step.probabilities[label])}.`);
  if (step.spread !== null && !label) parts.push(`Unseen values could move it by about ${rounded(step.spread)}.`);
  if (step.prediction_set) parts.push(`${covered} ${step.prediction_set.map((value) => labelOf(model.outcomes, value)).join(" or ")}.`);
  if (step.interval && !step.interval.includes(null)) parts.push(`${covered} ${step.interval.map(rounded).join(" to ")}.`);
  else if (step.interval) parts.push("No interval: there are too few answers, or calibration rows, to promise one.");
  return parts.join(" ");
}

export function showBelief(model, steps, step) {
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
