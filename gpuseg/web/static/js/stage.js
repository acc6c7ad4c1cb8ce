// Draws the frame, its overlay and the gesture previews.

import { getElement, resetContext } from "./dom.js";
import { getColor, getSelectedShape, isBrushTool, model, watch } from "./model.js";
import { getStageMatrix } from "./viewport.js";

const SHADOW_COLOR = "#000a";
// From this scale on, image smoothing is off, so that single pixels can be edited.
const MIN_PIXELATED_SCALE = 4;
const CLICK_RADIUS = 7;

const canvas = getElement("frame-canvas");

export function startStage() {
  const getContent = () => [model.frame, model.view, model.selectedId, model.showsMasks];
  const getInput = () => [model.previews, model.pointer, model.brushSize, model.tool];
  watch(() => [...getContent(), ...getInput()], drawStage);
}

function drawStage() {
  const context = resetContext(canvas);
  if (!model.frame) return;
  context.lineJoin = "bevel"; // An outline has thousands of corners, and round joins are slow.
  drawInFrameSpace(context, () => {
    context.imageSmoothingEnabled = model.view.scale < MIN_PIXELATED_SCALE;
    context.drawImage(model.frame.image, 0, 0, model.state.width, model.state.height);
  });
  if (model.showsMasks) {
    for (const shape of model.frame.shapes) drawMask(context, shape);
    const selectedShape = getSelectedShape();
    if (selectedShape?.box) drawBox(context, selectedShape.box);
    for (const click of selectedShape?.clicks ?? []) drawClick(context, click);
  }
  for (const preview of model.previews) drawPreview(context, preview);
  if (model.pointer && isBrushTool(model.tool)) {
    const cursor = new Path2D();
    cursor.arc(...model.pointer, model.brushSize / 2, 0, 2 * Math.PI);
    strokeOutline(context, transformToStage(cursor), "#fff", 1);
  }
  canvas.dataset.frame = model.frame.index;
}

function drawInFrameSpace(context, callback) {
  context.save();
  context.setTransform(context.getTransform().multiply(getStageMatrix()));
  callback();
  context.restore();
}

/** Transform the path instead of the context, so that the line width is independent of zoom. */
function transformToStage(path) {
  const transformed = new Path2D();
  transformed.addPath(path, getStageMatrix());
  return transformed;
}

function strokeOutline(context, path, color, width) {
  if (!model.isPlaying) {
    Object.assign(context, { strokeStyle: SHADOW_COLOR, lineWidth: width + 1.5 }).stroke(path);
  }
  Object.assign(context, { strokeStyle: color, lineWidth: width }).stroke(path);
}

function drawMask(context, { id, rings }) {
  const path = transformToStage(new Path2D(rings.map((ring) => `M${ring.join(" ")}Z`).join("")));
  const isSelected = id === model.selectedId;
  context.fillStyle = getColor(id) + (isSelected ? "30" : "1c");
  context.fill(path, "evenodd");
  strokeOutline(context, path, getColor(id), isSelected ? 1.75 : 1.25);
}

function drawBox(context, box) {
  const path = new Path2D();
  path.rect(...box);
  context.setLineDash([5, 5]);
  strokeOutline(context, transformToStage(path), "#fff", 1);
  context.setLineDash([]);
}

function drawClick(context, [column, row, isInside]) {
  const { x, y } = getStageMatrix().transformPoint({ x: column + 0.5, y: row + 0.5 });
  const circle = new Path2D();
  circle.arc(x, y, CLICK_RADIUS, 0, 2 * Math.PI);
  context.fillStyle = isInside ? "#12995c" : "#d9303a";
  context.fill(circle);
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 }).stroke(circle);
  context.stroke(new Path2D(`M${x - 3} ${y}h6${isInside ? `M${x} ${y - 3}v6` : ""}`));
}

function drawPreview(context, { change }) {
  if (change.frame !== model.frame.index) return;
  if (change.kind === "box") return drawBox(context, change.box);
  if (change.kind === "click") return drawClick(context, change.click);
  drawInFrameSpace(context, () => {
    context.translate(0.5, 0.5);
    context.strokeStyle = change.kind === "brush" ? `${getColor(change.object)}90` : SHADOW_COLOR;
    Object.assign(context, { lineWidth: change.size, lineCap: "round", lineJoin: "round" });
    context.stroke(new Path2D(`M${[change.points[0], ...change.points].flat().join(" ")}`));
  });
}
