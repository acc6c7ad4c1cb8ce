// The object list, and the name, link and prompts of the selected object.

import { sendEdit } from "./api.js";
import { createElement, createObjectLabel, getElement } from "./dom.js";
import { setIcon } from "./icons.js";
import { LOST, getMarks, getName, getObjects, model, update, watch } from "./model.js";
import { seek } from "./player.js";

const DEBOUNCE_MILLISECONDS = 700;

export function startSidebar() {
  // Rebuild rows only when the ids change: replacing a row would cancel a click in progress.
  watch(() => getObjects().map(({ id }) => id), renderObjects);
  watch(() => JSON.stringify(getMarks(model.selectedId)), renderMarks);
  watch(() => [model.state.revision, model.selectedId, model.frame, model.confidence], updateRows);
  bindField("name", true);
  bindField("link", false);
}

const renderObjects = () =>
  getElement("objects").replaceChildren(...getObjects().map(createObjectRow));
const renderMarks = () =>
  getElement("marks").replaceChildren(...getMarks(model.selectedId).map(createMarkRow));

function createObjectRow({ id }) {
  return createElement(
    "button",
    { onclick: () => update({ selectedId: id }) },
    ...createObjectLabel({ id }),
    createElement("span", { className: "muted" }),
  );
}

function createMarkRow({ object, frame, kind }) {
  const label = `Clear the prompt on frame ${frame}`;
  const clearMark = () => sendEdit({ kind: "clear", object, frame });
  const seekButton = createElement("button", { className: "flat", onclick: () => seek(frame) });
  seekButton.append(`Frame ${frame}`, createElement("span", { className: "muted" }, kind));
  const properties = { className: "icon flat", title: label, ariaLabel: label, onclick: clearMark };
  return createElement("li", {}, seekButton, setIcon(createElement("button", properties), "cross"));
}

function updateRows() {
  const index = model.frame?.index;
  getElement("name").placeholder = getName({ id: model.selectedId });
  getObjects().forEach((object, rowIndex) => {
    const button = getElement("objects").children[rowIndex];
    const [, name, confidence] = button.children;
    const value = model.confidence[object.id]?.[index];
    button.ariaPressed = object.id === model.selectedId;
    name.textContent = getName(object);
    confidence.textContent = value === LOST ? "lost" : value >= 0 ? (value / 100).toFixed(2) : "";
  });
  getMarks(model.selectedId).forEach(({ frame }, rowIndex) => {
    getElement("marks").children[rowIndex].ariaCurrent = frame === index;
  });
}

/** A partial link would be rejected, so `savesOnInput` is set only for the name. */
function bindField(key, savesOnInput) {
  const field = getElement(key);
  let pendingEdit = null;
  let timer;
  const saveField = async () => {
    clearTimeout(timer);
    const change = pendingEdit;
    pendingEdit = null;
    if (change) field.ariaInvalid = !(await sendEdit(change)) && change.object === model.selectedId;
  };
  field.addEventListener("input", () => {
    pendingEdit = { kind: "label", object: model.selectedId, [key]: field.value };
    clearTimeout(timer);
    if (savesOnInput) timer = setTimeout(saveField, DEBOUNCE_MILLISECONDS);
  });
  field.addEventListener("change", saveField);
  const getSavedValue = () => getObjects().find(({ id }) => id === model.selectedId)?.[key] ?? "";
  const resetField = () => Object.assign(field, { value: getSavedValue(), ariaInvalid: false });
  const switchObject = () => (saveField(), resetField());
  const syncField = (value) => !pendingEdit && field.value.trim() !== value && resetField();
  watch(() => model.selectedId, switchObject);
  watch(getSavedValue, syncField);
}
