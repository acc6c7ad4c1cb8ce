// Status text around the stage: save state, task progress, frame number and hints.

import { bindProperty, formatProgress, getElement } from "./dom.js";
import { setIcon } from "./icons.js";
import { getMarks, getSelectedShape, isTaskRunning, model, watch } from "./model.js";
import { showNotification } from "./notifications.js";
import { seek } from "./player.js";

const TOOL_HINTS = {
  box: "Drag a box. Click to add a part, right-click to remove one.",
  inside: "Click a part that belongs to the object.",
  outside: "Click a part that does not belong to the object.",
  brush: "Paint what belongs to the object. The right button erases.",
  eraser: "Erase what does not belong to the object.",
  pan: "Drag to move the image, and turn the wheel to zoom.",
};

export function startStatus() {
  document.title = `${model.state.name} – gpuseg annotate`;
  getElement("clip-name").textContent = model.state.name;
  watch(() => [model.state, model.isOnline, model.isSaving], renderState);
  watch(() => [model.state.task?.number, model.state.task?.status], createTaskNotifier());
  watch(() => model.isPlaying, renderPlayIcon);
  bindProperty(getElement("frame"), "value", () => model.targetIndex);
  bindProperty(getElement("time"), "textContent", () => formatTime(model.frame?.time ?? 0));
  bindProperty(getElement("hint"), "textContent", getHint);
  bindProperty(getElement("zoom"), "textContent", () => `${Math.round(100 * model.view.scale)}%`);
  getElement("frame").addEventListener("change", ({ target }) => {
    if (target.value) seek(Math.round(target.value));
    target.value = model.targetIndex;
  });
  addEventListener("beforeunload", (event) => model.isSaving && event.preventDefault());
}

function renderState() {
  const { task, runNumber, isStale, isCounted, frameCount, marks, canUndo } = model.state;
  const errorMessage = model.isOnline
    ? model.state.errorMessage
    : "The server has stopped. Your work is saved: run gpuseg annotate and open its new URL.";
  Object.assign(getElement("error-banner"), { hidden: !errorMessage, textContent: errorMessage });
  const savedText = marks.length || canUndo ? "Saved" : "";
  getElement("saved").textContent = model.isSaving ? "Saving…" : savedText;
  getElement("frame-range").textContent = `of 0–${isCounted ? "" : "about "}${frameCount - 1}`;
  Object.assign(getElement("track"), {
    hidden: isTaskRunning(),
    textContent: runNumber === null ? "Track" : "Track again",
  });
  getElement("track").classList.toggle("primary", runNumber === null || isStale);
  getElement("task").hidden = !isTaskRunning();
  if (!isTaskRunning()) return;
  getElement("task-stage").textContent = formatProgress(task);
  const hasTotal = task.expected && task.done <= task.expected;
  if (hasTotal) getElement("task-progress").value = task.done / task.expected;
  else getElement("task-progress").removeAttribute("value");
}

/** Return a callback that reports a finished task, unless it finished before the page loaded. */
function createTaskNotifier() {
  const initialTaskNumber = isTaskRunning() ? null : model.state.task?.number;
  return () => {
    const { task } = model.state;
    const isNewlyFinished = task && !isTaskRunning() && task.number !== initialTaskNumber;
    if (!isNewlyFinished || getElement("export-dialog").open) return;
    showNotification(task.message, task.status === "failed" ? "error" : "plain");
  };
}

function formatTime(time) {
  const milliseconds = Math.round(1000 * Math.max(time, 0));
  const seconds = ((milliseconds % 60000) / 1000).toFixed(3).padStart(6, "0");
  return `${Math.floor(milliseconds / 60000)}:${seconds}`;
}

const renderPlayIcon = (isPlaying) => setIcon(getElement("play"), isPlaying ? "pause" : "play");

function getHint() {
  const { seekableCount, runNumber, isStale } = model.state;
  if (model.targetIndex >= seekableCount)
    return `Counting frames to find this one exactly: ${seekableCount} so far…`;
  if (getSelectedShape()?.isCorrection && (runNumber === null || isStale)) {
    return "These clicks correct the tracked mask. Track to see their effect.";
  }
  if (model.tool !== "box") return TOOL_HINTS[model.tool];
  if (!getMarks(model.selectedId).length) return "Drag a box around the object, or click on it.";
  const nextStep =
    runNumber === null ? "Then press Track." : isStale ? "Track again to use the changes." : "";
  return `${TOOL_HINTS.box} ${nextStep}`;
}
