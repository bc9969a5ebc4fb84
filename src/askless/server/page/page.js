// The state of one interview, and its requests. The server keeps nothing, so the browser does until the end.
//
// `state.answers` lists each answer with the number of the screen on which it was given. No answer is ever
// dropped: going back only opens an earlier screen for `editing`. `state.draft` has what is typed but not sent.
import "./taps.js";
import { $ } from "./dom.js";
import { entered } from "./questions.js";
import { forgetAbandoned, shelf } from "./storage.js";
import * as view from "./view.js";

const SLOW_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 15000;
const RETURN_MILLISECONDS = 3000;
const MILLISECONDS_A_WORD = 300;
const OPENING = { cost: 0, warnings: {}, prediction: null };
const tokens = shelf("token", false);
let model, linked, saved, state, leaving;
let isBusy = false;
let token = tokens.read();

class Refusal extends Error {
  constructor(status, problem) {
    super(problem.error ?? `The server answered ${status}. Try again.`);
    this.status = status;
    this.field = problem.field;
  }
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${/^[!-~]+$/.test(token) ? token : "-"}`;
  const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply.json();
}

// The log records the order of the answers, which an object would change if their names are numbers.
function stepFor({ id, attempt }, answers, finish = false) {
  const pairs = answers.map(({ name, value }) => `${JSON.stringify(name)}:${JSON.stringify(value)}`);
  const others = JSON.stringify({ finish, id, attempt });
  return call("v1/next", `{"answers":{${pairs}},${others.slice(1)}`);
}

// Runs one piece of work at a time, and tells the user if it is slow or fails.
async function attempt(work) {
  if (isBusy) return;
  isBusy = true;
  $("stage").ariaBusy = "true";
  const slow = setTimeout(() => ($("waiting").hidden = false), SLOW_MILLISECONDS);
  try {
    await work();
  } catch (error) {
    if (error.status === 401) view.lock(token ? "That token is not right." : "");
    else if (error instanceof Refusal) view.complain(model, error.message);
    else view.complain(model, "The server does not answer. Your answers are kept; try again.");
    $("retry").hidden = Boolean(state) || error.status === 401;
  } finally {
    clearTimeout(slow);
    isBusy = false;
    $("waiting").hidden = true;
    $("stage").ariaBusy = "false";
  }
}

const answerTo = (name) => state.answers.find((own) => own.name === name);
const featureOf = (name) => model.features.find((feature) => feature.name === name);
const unanswered = (step, answers) => step.columns.filter((name) => !answers.some((own) => own.name === name));

// A panel is put one column at a time; a round, tick boxes and what is volunteered share a screen.
function openNames() {
  if (state.editing) return state.editing;
  if (state.step.action === "stop") return [];
  const open = unanswered(state.step, state.answers);
  return state.step.features.length > 1 || open.some((name) => featureOf(name)?.box_of) ? open : open.slice(0, 1);
}

function namesOfEarlierScreen() {
  const now = state.editing ? answerTo(state.editing[0]).screen : Infinity;
  const screen = Math.max(...state.answers.map((own) => own.screen).filter((number) => number < now));
  return state.answers.filter((own) => own.screen === screen).map((own) => own.name);
}

function advance(changes) {
  state = { ...state, ...changes };
  const isFinished = state.step.action === "stop";
  if (isFinished) saved.clear();
  else saved.write(state);
  // The next person at this screen must not see the answers, even by going back.
  if (isFinished && model.hides_belief && state.step.has_answers) state = { ...state, answers: [], draft: [] };
  const names = openNames();
  const draft = new Map(state.draft);
  const previous = names.map((name) => (draft.has(name) ? draft.get(name) : answerTo(name)?.value));
  const canGoBack = namesOfEarlierScreen().length > 0 || (isFinished && Boolean(state.leftAt) && !state.editing);
  view.show(model, state, { names, previous, answer, edit, canGoBack, isLinked: Boolean(linked) });
  clearTimeout(leaving);
  if (isFinished && model.return_to && state.step.has_answers) {
    $("onward").href = model.return_to.replaceAll("{id}", encodeURIComponent(state.id));
    const reading = MILLISECONDS_A_WORD * model.closing.split(" ").length;
    if (model.hides_belief) leaving = setTimeout(leave, RETURN_MILLISECONDS + reading);
  }
}

// The interview leaves the history too, so that Back does not come here again.
function leave() {
  location.replace($("onward").href);
}

function keepDraft() {
  const names = openNames();
  const typed = entered().flatMap((value, index) => (value === undefined ? [] : [[names[index], value]]));
  state = { ...state, draft: [...state.draft.filter(([name]) => !names.includes(name)), ...typed] };
  if (state.step.action === "ask") saved.write(state);
}

function withAnswers(names, values) {
  const screen = Math.max(-1, ...state.answers.map((own) => own.screen)) + 1;
  const given = new Map(names.map((name, index) => [name, values[index] ?? null]));
  const kept = state.answers.map((own) => (given.has(own.name) ? { ...own, value: given.get(own.name) } : own));
  return [...kept, ...names.filter((name) => !answerTo(name)).map((name) => ({ name, value: given.get(name), screen }))];
}

function volunteering(columns) {
  return { ...OPENING, action: "ask", feature: model.volunteered, features: columns, columns, price: 0 };
}

// Takes the values of the open screen. With `finish`, the interview ends with them.
function answer(values, finish = false) {
  return attempt(async () => {
    const shown = openNames();
    const names = shown.filter((_, index) => !finish || values[index] !== undefined);
    const answers = withAnswers(names, finish ? values.filter((value) => value !== undefined) : values);
    const changes = { answers, editing: null, draft: state.draft.filter(([name]) => !names.includes(name)) };
    const brought = names[0] === model.volunteered ? unanswered({ columns: values[0] ?? [] }, answers) : [];
    if (brought.length && !finish) return advance({ ...changes, step: volunteering(brought) });
    if (!finish && isHalfAnswered(state.step, answers)) return advance(changes);
    // A correction does not reopen an interview that was finished early.
    const isEnding = finish || Boolean(state.leftAt);
    try {
      const step = await stepFor(state, answers, isEnding);
      const beliefs = [...(state.editing ? state.beliefs.slice(0, -1) : state.beliefs), step];
      advance({ ...changes, step, beliefs: beliefs.filter(hasBelief), leftAt: isEnding });
    } catch (error) {
      // The fault may be in an earlier column of the panel, which is only sent now.
      const faulty = error.field?.slice("answers.".length);
      if (answerTo(faulty) && !shown.includes(faulty)) advance({ editing: [faulty] });
      throw error;
    }
  });
}

const hasBelief = (step) => step.prediction !== null;

// A panel is one purchase, so it is answered whole before the server is asked again.
function isHalfAnswered(step, answers) {
  const open = unanswered(step, answers).length;
  return step.action === "ask" && open > 0 && open < step.columns.length;
}

function next() {
  const values = entered();
  const features = openNames().map(featureOf);
  // A tick-all question that stands alone has Skip beside it, so there empty boxes mean "none".
  if (features.every((feature) => feature?.box_of && feature.question === features[0].question)) {
    return answer(values.map((value) => value ?? 0));
  }
  if (values.every((value) => value === undefined)) {
    return view.complain(model, $("skip").hidden ? "Give an answer." : "Give an answer, or press Skip.");
  }
  answer(values);
}

// On a screen of several questions, it skips those that are still empty.
function skip() {
  const values = entered();
  const names = openNames();
  const isOneQuestion = new Set(names.map((name) => featureOf(name)?.question)).size === 1;
  if (!isOneQuestion || names[0] === model.volunteered) return answer(values);
  const isNew = values.some((value, index) => value !== undefined && value !== answerTo(names[index])?.value);
  if (isNew && !$("problem").textContent) {
    return view.complain(model, "You have entered an answer. Press Next to keep it, or Skip again to drop it.");
  }
  answer([]);
}

function edit(names) {
  if (!isBusy) advance({ editing: names });
}

function back() {
  if (!state.leftAt || state.editing) return edit(namesOfEarlierScreen());
  attempt(async () => advance({ step: await stepFor(state, state.answers), leftAt: false }));
}

function randomKey() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(16).padStart(8, "0")).join("");
}

async function begin() {
  // Whoever opens the link of a finished interview starts another attempt, and cannot replace the first.
  const keys = { id: linked ?? randomKey(), attempt: `a${randomKey()}` };
  // With volunteered answers still to come, the server is not asked yet: an empty case might end.
  const step = model.volunteered ? volunteering([model.volunteered]) : await stepFor(keys, []);
  const blank = { answers: [], draft: [], editing: null, leftAt: false };
  advance({ ...keys, ...blank, step, beliefs: [step].filter(hasBelief), welcomed: !model.intro });
}

// The server may have been restarted with other wording or another model, so it is asked again.
async function resume(earlier) {
  const isKnown = (name) => featureOf(name) || name === model.volunteered;
  const answers = earlier.answers.filter((own) => isKnown(own.name));
  const editing = earlier.editing?.every(isKnown) ? earlier.editing : null;
  const canStay = earlier.step.columns.every(isKnown);
  const isLocal = earlier.step.feature === model.volunteered || isHalfAnswered(earlier.step, answers);
  if (canStay) advance({ ...earlier, answers, editing });
  if (canStay && isLocal) return;
  const step = await stepFor(earlier, answers);
  if (canStay && JSON.stringify(step) === JSON.stringify(earlier.step)) return;
  advance({ ...earlier, answers, editing, step, beliefs: [step].filter(hasBelief) });
}

function open() {
  return attempt(async () => {
    model = await call("v1/model");
    if (token) tokens.write(token);
    linked = new URLSearchParams(location.search).get(model.id_parameter || "id") || null;
    if (model.id_parameter && !linked) {
      throw new Refusal(400, { error: `This link lacks its ${model.id_parameter}. Open the whole link that you were sent.` });
    }
    if (!saved) {
      saved = shelf(`interview ${linked ?? ""}`, Boolean(linked));
      saved.onChangeElsewhere(followOtherTab);
    }
    const earlier = state?.step.action === "ask" ? state : saved.read();
    await (earlier ? resume(earlier) : begin());
  });
}

// The same link is open twice. If it has been finished in the other tab, this one forgets it too.
function followOtherTab() {
  const ended = { ...OPENING, action: "stop", columns: [], reason: "finished in another tab", has_answers: true };
  advance(saved.read() ?? { step: ended, answers: [], draft: [], editing: null, leftAt: false });
}

function restart() {
  if (state.step.action === "stop" || confirm("Drop these answers, and start a new case?")) attempt(begin);
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  token = location.hash.slice("#token=".length);
  try {
    token = decodeURIComponent(token);
  } catch {}
  history.replaceState(null, "", location.pathname + location.search);
}

const instead = (act) => (event) => {
  event.preventDefault();
  act();
};
$("unlock").onsubmit = instead(() => {
  token = $("token").value.trim();
  open();
});
for (const form of [$("question"), $("several")]) {
  form.onsubmit = instead(next);
  form.oninput = form.onchange = keepDraft;
}
$("start").onclick = () => advance({ welcomed: true });
$("skip").onclick = skip;
$("back").onclick = back;
$("finish").onclick = () => answer(entered(), true);
$("restart").onclick = restart;
$("retry").onclick = open;
$("onward").onclick = instead(leave);
window.onhashchange = () => {
  takeTokenFromAddress();
  open();
};

forgetAbandoned();
takeTokenFromAddress();
open();
