// Small helpers for drawing. Text from the model or the user is only ever set as text, never as markup.
export const $ = (id) => document.getElementById(id);
export const amount = (number) => number.toLocaleString("en", { maximumSignificantDigits: 8 });
export const labelOf = (choices, value) => choices.find((choice) => choice.value === value)?.label;

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export function reveal(shown) {
  for (const [id, visible] of Object.entries(shown)) $(id).hidden = !visible;
}

export function write(texts) {
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;
}
