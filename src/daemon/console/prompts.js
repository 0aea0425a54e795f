// Questions and failures, where they are seen however the page is scrolled.

import { fill, find, part, setText } from "./dom.js";

const dialog = find("#question", HTMLDialogElement);
const failure = part("#failure");

/** @param {string} question @param {string} action the word on the button @returns {Promise<boolean>} */
export function confirmThat(question, action) {
  fill(dialog, { "#question-text": question, "#question-yes": action });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** @param {string} source who may clear it @param {string} text */
export function showFailure(source, text) {
  failure.dataset.source = text && source;
  failure.classList.toggle("shown", text !== "");
  setText(part("#failure-text"), text);
}

/** @param {string} [source] or any */
export function clearFailure(source) {
  if (!source || source === failure.dataset.source) showFailure("", "");
}

part("#question-yes").addEventListener("click", () => dialog.close("yes"));
part("#question-no").addEventListener("click", () => dialog.close());
part("#failure button").addEventListener("click", () => clearFailure());
