// The state of one interview, and its requests. The server keeps nothing, so the tab's storage does.
import * as view from "./view.js";

const { $ } = view;
let model, state;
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
    return JSON.parse(sessionStorage.getItem(`askless ${location.pathname} ${key}`));
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    sessionStorage.setItem(`askless ${location.pathname} ${key}`, JSON.stringify(value));
  } catch {}
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${/^[!-~]+$/.test(token) ? token : "-"}`;
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply.json();
}

function stepFor(id, trail, finish = false) {
  const answers = Object.fromEntries(trail.map(({ name, value }) => [name, value]));
  return call("v1/next", { answers, finish, id });
}

// The trail holds each answer with the step that asked for it, so going back needs no request.
function advance(changes, previous) {
  state = { ...state, ...changes };
  remember("interview", state);
  view.show(model, state, pending(state.step, state.trail), answer, previous);
}

function pending(step, trail) {
  return step.columns.find((name) => !trail.some((entry) => entry.name === name));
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

function answer(value) {
  return attempt(async () => {
    const trail = [...state.trail, { name: pending(state.step, state.trail), value, step: state.step }];
    const midPanel = pending(state.step, trail) !== undefined;
    advance({ trail, step: midPanel ? state.step : await stepFor(state.id, trail) });
  });
}

async function begin() {
  const id = [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(16).padStart(8, "0")).join("");
  advance({ id, trail: [], step: await stepFor(id, []), leftAt: null, about: JSON.stringify(model) });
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
  advance({ trail: state.trail.slice(0, -1), step: last.step }, last.value);
}

async function finish() {
  advance({ step: await stepFor(state.id, state.trail, true), leftAt: state.step });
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
