// The frame's position and zoom on the stage. `scale` is CSS pixels per frame pixel, vertically.

import { clamp, getElement } from "./dom.js";
import { model, update } from "./model.js";

const MARGIN = 12;
const MAX_SCALE = 32;

const canvas = getElement("frame-canvas");
let isFitted = true;

const getDisplaySize = () => [model.state.width * model.state.pixelAspect, model.state.height];

function getFitScale() {
  const [width, height] = getDisplaySize();
  const getScale = (available, length) => Math.max(available - 2 * MARGIN, 1) / length;
  return Math.min(getScale(canvas.clientWidth, width), getScale(canvas.clientHeight, height));
}

/** Center the frame on an axis where it fits; otherwise clamp it so that it covers the stage. */
function setView(scale, left, top) {
  const clampOffset = (start, length, available) =>
    length <= available - 2 * MARGIN
      ? (available - length) / 2
      : clamp(start, available - MARGIN - length, MARGIN);
  const [width, height] = getDisplaySize();
  isFitted = scale <= getFitScale();
  left = clampOffset(left, width * scale, canvas.clientWidth);
  top = clampOffset(top, height * scale, canvas.clientHeight);
  update({ view: { scale, left, top } });
}

export const fitFrame = () => setView(getFitScale(), 0, 0);

export function panBy(deltaX, deltaY) {
  const { scale, left, top } = model.view;
  setView(scale, left + deltaX, top + deltaY);
}

/** Zoom around the stage point [x, y]. */
export function zoomBy(factor, [x, y] = [canvas.clientWidth / 2, canvas.clientHeight / 2]) {
  const { scale, left, top } = model.view;
  const newScale = Math.max(Math.min(scale * factor, MAX_SCALE), getFitScale());
  setView(newScale, x - ((x - left) * newScale) / scale, y - ((y - top) * newScale) / scale);
}

/** Return the matrix from frame coordinates to stage coordinates. */
export function getStageMatrix() {
  const { scale, left, top } = model.view;
  return new DOMMatrix([scale * model.state.pixelAspect, 0, 0, scale, left, top]);
}

export function toFramePoint([x, y]) {
  const point = getStageMatrix().inverse().transformPoint({ x, y });
  return [point.x, point.y];
}

export function startViewport() {
  fitFrame();
  new ResizeObserver(() => (isFitted ? fitFrame() : zoomBy(1))).observe(canvas);
}
