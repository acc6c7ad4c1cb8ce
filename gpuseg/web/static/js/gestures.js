// Converts pointer events on the stage to edits, and binds the tool's controls.

import { sendEdit } from "./api.js";
import { bindProperty, clamp, getElement } from "./dom.js";
import { isBrushTool, model, update } from "./model.js";
import { pause, seek } from "./player.js";
import { panBy, toFramePoint, zoomBy } from "./viewport.js";

// A press that moves fewer CSS pixels than this is a click.
const MIN_DRAG_DISTANCE = 5;
const MIDDLE_BUTTON = 1;
const RIGHT_BUTTON = 2;

const canvas = getElement("frame-canvas");
let gesture = null;

export function startGestures() {
  canvas.addEventListener("pointerdown", beginGesture);
  canvas.addEventListener("pointermove", updateGesture);
  canvas.addEventListener("pointerup", endGesture);
  canvas.addEventListener("pointercancel", cancelGesture);
  canvas.addEventListener("pointerleave", () => update({ pointer: null }));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", handleWheel, { passive: false });
  bindProperty(canvas.dataset, "tool", () => model.tool);
  bindProperty(getElement("brush"), "hidden", () => !isBrushTool(model.tool));
  bindProperty(getElement("brush-size"), "value", () => Math.log2(model.brushSize));
  getElement("brush-size").addEventListener("input", ({ target }) => {
    update({ brushSize: Math.round(2 ** target.value) });
  });
}

export function cancelGesture() {
  if (gesture) removePreview(gesture.preview);
  gesture = null;
}

const getPosition = (event) => [event.offsetX, event.offsetY];
const removePreview = (preview) =>
  update({ previews: model.previews.filter((item) => item !== preview) });

function handleWheel(event) {
  event.preventDefault();
  // A touchpad pinch is reported as wheel events with small deltas and `ctrlKey` set.
  const delta = clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -120, 120);
  zoomBy(Math.exp(-delta / 400), getPosition(event));
}

function beginGesture(event) {
  if (gesture || !model.frame) return;
  canvas.setPointerCapture(event.pointerId);
  const isPanning = model.tool === "pan" || event.button === MIDDLE_BUTTON;
  if (!isPanning) {
    pause();
    seek(model.frame.index); // Edit the displayed frame, even if another one is loading.
  }
  gesture = {
    pointerId: event.pointerId,
    tool: isPanning ? "pan" : model.tool,
    isInverted: event.button === RIGHT_BUTTON || event.altKey,
    target: { object: model.selectedId, frame: model.frame.index },
    start: getPosition(event),
    last: getPosition(event),
    points: [],
    preview: {},
  };
  updateGesture(event);
}

function updateGesture(event) {
  const position = getPosition(event);
  if (gesture?.pointerId !== event.pointerId) return update({ pointer: toFramePoint(position) });
  if (gesture.tool === "pan") panBy(position[0] - gesture.last[0], position[1] - gesture.last[1]);
  gesture.last = position;
  gesture.points.push(toFramePoint(position));
  const { preview } = gesture;
  const change = createEdit(gesture);
  preview.change = change && { ...gesture.target, ...change };
  const others = model.previews.filter((item) => item !== preview);
  update({ pointer: toFramePoint(position), previews: change ? [...others, preview] : others });
}

async function endGesture(event) {
  if (gesture?.pointerId !== event.pointerId) return;
  const { preview } = gesture;
  gesture = null;
  if (!preview.change) return;
  const previousRevision = model.state.revision;
  const state = await sendEdit(preview.change);
  // Keep the preview until the player displays the resulting mask.
  if (state && state.revision !== previousRevision) preview.isSaved = true;
  else removePreview(preview);
}

function createEdit({ tool, isInverted, start, last, points }) {
  if (tool === "pan") return null;
  if (isBrushTool(tool)) {
    const kind = (tool === "brush") !== isInverted ? "brush" : "eraser";
    return { kind, size: model.brushSize, points: points.map((point) => point.map(Math.floor)) };
  }
  const isDrag = Math.hypot(last[0] - start[0], last[1] - start[1]) >= MIN_DRAG_DISTANCE;
  if (tool === "box" && isDrag && !isInverted) return createBoxEdit(points[0], points.at(-1));
  const [x, y] = points[0].map(Math.floor);
  if (x < 0 || y < 0 || x >= model.state.width || y >= model.state.height) return null;
  return { kind: "click", click: [x, y, (tool !== "outside") !== isInverted] };
}

function createBoxEdit(...corners) {
  const [[left, right], [top, bottom]] = [model.state.width, model.state.height].map(
    (limit, axis) =>
      corners.map((corner) => clamp(Math.round(corner[axis]), 0, limit)).sort((a, b) => a - b),
  );
  return right > left && bottom > top
    ? { kind: "box", box: [left, top, right - left, bottom - top] }
    : null;
}
