// The state of one interview, and its requests. The server keeps nothing, so the tab's storage does.
import * as view from "./view.js";

const { $ } = view;
const RETURN_DELAY = 3000;
const OPENING = { cost: 0, warnings: {}, prediction: null };
const linked = new URLSearchParams(location.search).get("id") || null;
const place = `askless ${location.pathname} ${linked ?? ""}`;
let model, state, leaving;
let busy = false;
let token = recall("token");

class Refusal extends Error {
  constructor(status, problem) {
    super(problem.error ?? `The server answered ${status}. Try again.`);
    this.status = status;
  }
}

// Storage can be switched off or full; the interview then works, but does not survive a reload.
function recall(key) {
  try {
    return JSON.parse(sessionStorage.getItem(place + key));
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    sessionStorage.setItem(place + key, JSON.stringify(value));
  } catch {}
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${/^[!-~]+$/.test(token) ? token : "-"}`;
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply.json();
}

// The log records the order of the answers, which an object would change if their names are numbers.
function stepFor({ id, attempt }, trail, finish = false) {
  const answers = trail.map(({ name, value }) => `${JSON.stringify(name)}:${JSON.stringify(value)}`);
  return call("v1/next", `{"answers":{${answers}},"finish":${finish},"id":${JSON.stringify(id)},"attempt":${JSON.stringify(attempt ?? null)}}`);
}

// The trail holds each answer with the step that asked for it, so going back needs no request.
function advance(changes, previous) {
  state = { ...state, ...changes };
  remember("interview", state);
  view.show(model, state, { names: pending(state.step, state.trail), answer, previous, linked });
  clearTimeout(leaving);
  if (state.step.action === "stop" && model.return_to) {
    $("onward").href = model.return_to.replaceAll("{id}", encodeURIComponent(state.id));
    if (model.hides_belief) leaving = setTimeout(leave, RETURN_DELAY);
  }
}

// Without an identifier in the link, the next visitor of this tab is someone else.
function leave() {
  if (!linked) remember("interview", null);
  location.assign($("onward").href);
}

// A panel is put one column at a time; a round, tick boxes and what is volunteered share a screen.
function pending(step, trail) {
  const open = step.columns.filter((name) => !trail.some((entry) => entry.name === name));
  const hasBoxes = model.features.some((feature) => feature.box_of && open.includes(feature.name));
  return step.features.length > 1 || hasBoxes ? open : open.slice(0, 1);
}

function volunteering(step, columns) {
  return { ...step, action: "ask", feature: model.volunteered, features: columns, columns, price: 0 };
}

async function attempt(work) {
  if (busy) return;
  busy = true;
  $("stage").ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (error.status === 401) view.lock(token ? "That token is not right." : "");
    else if (error instanceof Refusal) view.complain(error.message);
    else view.complain("The server cannot be reached. Your answers are kept; try again.");
    $("retry").hidden = Boolean(state) || error.status === 401;
  } finally {
    busy = false;
    $("stage").ariaBusy = "false";
  }
}

function answer(...values) {
  return attempt(async () => {
    const { step } = state;
    const names = pending(step, state.trail);
    const screen = state.trail.length;
    const trail = [...state.trail, ...names.map((name, index) => ({ name, value: values[index] ?? null, step, screen }))];
    if (names[0] === model.volunteered && values[0]?.length) return advance({ trail, step: volunteering(step, values[0]) });
    advance({ trail, step: pending(step, trail).length ? step : await stepFor(state, trail) });
  });
}

function randomKey() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(16).padStart(8, "0")).join("");
}

async function begin() {
  // Whoever opens a link again starts another attempt, and cannot replace the first.
  const keys = { id: linked ?? randomKey(), attempt: `a${randomKey()}` };
  // With volunteered answers still to come, the server is not asked yet: an empty case might end.
  const step = model.volunteered ? volunteering(OPENING, [model.volunteered]) : await stepFor(keys, []);
  advance({ ...keys, trail: [], step, leftAt: null, welcomed: !model.intro, about: JSON.stringify(model) });
}

function open() {
  return attempt(async () => {
    model = await call("v1/model");
    remember("token", token);
    const saved = state ?? recall("interview");
    if (saved?.about === JSON.stringify(model)) advance(saved);
    else await begin();
  });
}

function back() {
  if (state.leftAt) return advance({ step: state.leftAt, leftAt: null });
  const last = state.trail.at(-1);
  const undone = state.trail.slice(last.screen);
  advance({ trail: state.trail.slice(0, last.screen), step: last.step }, undone.map((entry) => entry.value));
}

async function finish() {
  advance({ step: await stepFor(state, state.trail, true), leftAt: state.step });
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  token = location.hash.slice("#token=".length);
  try {
    token = decodeURIComponent(token);
  } catch {}
  history.replaceState(null, "", location.pathname + location.search);
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  open();
};
$("question").onsubmit = (event) => {
  event.preventDefault();
  const value = view.entered();
  if (value !== undefined) answer(value);
};
$("several").onsubmit = (event) => {
  event.preventDefault();
  answer(...view.filledIn());
};
$("start").onclick = () => advance({ welcomed: true });
$("skip").onclick = view.once(() => answer(null));
$("back").onclick = () => attempt(back);
$("finish").onclick = () => attempt(finish);
$("restart").onclick = view.once(() => attempt(begin));
$("retry").onclick = open;
window.onhashchange = () => {
  takeTokenFromAddress();
  open();
};

takeTokenFromAddress();
open();
