// The timeline: one lane per object, with its per-frame confidence and its prompts.

import { clamp, createElement, createObjectLabel, getElement, resetContext } from "./dom.js";
import { LOST, LOW_CONFIDENCE, getMarks, getObjects, model, update, watch } from "./model.js";
import { seek } from "./player.js";

// In CSS pixels. The lane names in panels.css use the same heights.
const RULER_HEIGHT = 20;
const LANE_HEIGHT = 30;
const LANE_GAP = 4;
const BAR_HEIGHT = LANE_HEIGHT - LANE_GAP;
const TICK_SPACING = 70;
const PROMPT_RADIUS = 5;

const lanes = getElement("lanes");
const canvas = lanes.querySelector("canvas");
const getThemeColor = (name) => getComputedStyle(lanes).getPropertyValue(`--${name}`);
const frameToX = (index) => ((index + 0.5) / model.state.frameCount) * canvas.clientWidth;

export function startTimeline() {
  watch(() => model.state.revision, renderLaneNames);
  const getExtent = () => [model.state.frameCount, model.state.seekableCount];
  watch(() => [model.state.revision, model.confidence, ...getExtent()], drawTimeline);
  watch(() => [model.targetIndex, model.state.frameCount], positionPlayhead);
  new ResizeObserver(drawTimeline).observe(canvas);
  lanes.addEventListener("pointerdown", handlePointerDown);
  lanes.addEventListener("pointermove", (event) => {
    if (lanes.hasPointerCapture(event.pointerId)) seek(xToFrame(getPosition(event).x));
  });
}

function getPosition(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

const xToFrame = (x) => Math.floor((x / canvas.clientWidth) * model.state.frameCount);

function handlePointerDown(event) {
  lanes.setPointerCapture(event.pointerId);
  const { x, y } = getPosition(event);
  const object = getObjects()[Math.floor((y - RULER_HEIGHT) / LANE_HEIGHT)];
  if (object) update({ selectedId: object.id });
  const isNear = (mark) => Math.abs(frameToX(mark.frame) - x) <= PROMPT_RADIUS;
  seek(getMarks(object?.id).find(isNear)?.frame ?? xToFrame(x));
}

function renderLaneNames() {
  const createRow = (object) => createElement("div", {}, ...createObjectLabel(object));
  getElement("lane-names").replaceChildren(...getObjects().map(createRow));
  lanes.style.height = `${RULER_HEIGHT + LANE_HEIGHT * getObjects().length}px`;
}

function positionPlayhead(index, frameCount) {
  getElement("playhead").style.left = `${(100 * (index + 0.5)) / frameCount}%`;
  Object.assign(lanes, { ariaValueNow: index, ariaValueMax: frameCount - 1 });
}

function drawTimeline() {
  const context = resetContext(canvas);
  const seekableWidth = (canvas.clientWidth * model.state.seekableCount) / model.state.frameCount;
  drawRuler(context);
  context.translate(0, RULER_HEIGHT + LANE_GAP / 2);
  for (const { id } of getObjects()) {
    context.fillStyle = getThemeColor("surface");
    context.fillRect(0, 0, seekableWidth, BAR_HEIGHT);
    drawConfidence(context, model.confidence[id] ?? []);
    for (const mark of getMarks(id)) drawPrompt(context, mark);
    context.translate(0, LANE_HEIGHT);
  }
}

function drawRuler(context) {
  const minStep = Math.max((TICK_SPACING * model.state.frameCount) / canvas.clientWidth, 1);
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => size >= minStep);
  Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: getThemeColor("muted") });
  for (let index = 0; index < model.state.frameCount; index += step) {
    const x = Math.floor(frameToX(index));
    context.fillRect(x, RULER_HEIGHT - 8, 1, 8);
    if (x + 4 + context.measureText(index).width < canvas.clientWidth)
      context.fillText(index, x + 4, 14);
  }
}

/** Each pixel column shows the minimum over its frames, so that a single low value is visible. */
function drawConfidence(context, values) {
  const [high, low, lost] = ["high-confidence", "low-confidence", "lost"].map(getThemeColor);
  const columnWidth = 1 / devicePixelRatio;
  const framesPerColumn = model.state.frameCount / canvas.width;
  for (let column = 0; column < canvas.width; column++) {
    const first = Math.floor(column * framesPerColumn);
    const end = Math.max(Math.floor((column + 1) * framesPerColumn), first + 1);
    const columnValues = values.slice(first, end);
    if (!columnValues.length) return;
    const minimum = columnValues.reduce((a, b) => Math.min(a, b));
    const drawBar = (color, fraction) => {
      const height = BAR_HEIGHT * Math.max(fraction, 0.15);
      context.fillStyle = color;
      context.fillRect(column * columnWidth, BAR_HEIGHT - height, columnWidth, height);
    };
    if (minimum === LOST) drawBar(`${lost}50`, 1);
    drawBar(minimum === LOST ? lost : minimum < LOW_CONFIDENCE ? low : high, minimum / 100);
  }
}

function drawPrompt(context, { frame, kind }) {
  const r = PROMPT_RADIUS + 1;
  const x = clamp(frameToX(frame), r, canvas.clientWidth - r);
  const diamond = new Path2D(`M${x - r} ${BAR_HEIGHT / 2}l${r} ${-r}l${r} ${r}l${-r} ${r}z`);
  const colors = [getThemeColor("text"), getThemeColor("surface")];
  [context.fillStyle, context.strokeStyle] = kind === "absent" ? colors.reverse() : colors;
  context.lineWidth = 1.5;
  context.fill(diamond);
  context.stroke(diamond);
}
