// DOM and text helpers. Text is inserted only as text nodes, never as HTML.

import { getColor, getName, watch } from "./model.js";

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Return the color swatch and the name of `object`, as two elements. */
export function createObjectLabel(object) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = getColor(object.id);
  return [swatch, createElement("span", { className: "clipped" }, getName(object))];
}

/** Keep `target[property]` equal to `getValue()`. */
export function bindProperty(target, property, getValue) {
  watch(getValue, (value) => (target[property] = value));
}

/** Resize `canvas` to device pixels, and return a cleared context scaled to CSS pixels. */
export function resetContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) =>
    Math.round(length * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function formatProgress({ stage, done, expected }) {
  return done ? `${stage}: ${done}${done <= expected ? ` of ${expected}` : ""}` : stage;
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
