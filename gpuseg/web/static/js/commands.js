// The commands of all buttons and keys, grouped as in the shortcuts dialog.

import { postRequest, sendEdit } from "./api.js";
import { clamp, getElement } from "./dom.js";
import { cancelGesture } from "./gestures.js";
import { LOW_CONFIDENCE, getMarks, getObjects, isTaskRunning, model, update } from "./model.js";
import { showNotification } from "./notifications.js";
import { pause, play, seek } from "./player.js";
import { fitFrame, zoomBy } from "./viewport.js";

const MAX_BRUSH_SIZE = 512;

const createToolCommand = (name, key, title) => ({
  title,
  keys: [key],
  run: () => update({ tool: name }),
  isActive: () => model.tool === name,
});
const createSeekCommand = (offset, key, title) => ({
  title,
  keys: [key],
  run: () => seek(model.targetIndex + offset),
  repeats: true,
});
const hasResult = () => model.state.runNumber !== null;
const hasMarkOnFrame = () =>
  getMarks(model.selectedId).some((mark) => mark.frame === model.frame?.index);
const editFrame = (kind) => {
  pause();
  sendEdit({ kind, frame: model.frame.index });
};

export const COMMAND_GROUPS = {
  Marking: {
    box: createToolCommand("box", "B", "Drag a box, or click the object"),
    inside: createToolCommand("inside", "I", "Click inside the object"),
    outside: createToolCommand("outside", "O", "Click outside the object"),
    brush: createToolCommand("brush", "P", "Paint with the brush"),
    eraser: createToolCommand("eraser", "E", "Erase"),
    smaller: { title: "Smaller brush", keys: ["["], run: () => resizeBrush(0.8), repeats: true },
    larger: { title: "Larger brush", keys: ["]"], run: () => resizeBrush(1.25), repeats: true },
    absent: {
      title: "The object is absent from this frame",
      keys: ["A"],
      run: () => editFrame("absent"),
      isEnabled: () => model.frame !== null,
    },
    clear: {
      title: "Clear its prompt on this frame",
      keys: ["Delete", "Backspace"],
      run: () => editFrame("clear"),
      isEnabled: hasMarkOnFrame,
    },
    discard: { title: "Discard the current box or stroke", keys: ["Escape"], run: cancelGesture },
    undo: {
      title: "Undo",
      keys: ["Ctrl+Z"],
      run: () => restoreRevision("undo"),
      isEnabled: () => model.state.canUndo || model.isSaving,
    },
    redo: {
      title: "Redo",
      keys: ["Ctrl+Shift+Z", "Ctrl+Y"],
      run: () => restoreRevision("redo"),
      isEnabled: () => model.state.canRedo,
    },
  },
  "Objects and tracking": {
    add: {
      title: "Add an object",
      keys: ["N"],
      run: addObject,
      isEnabled: () => model.state.freeId !== null,
    },
    select: { title: "Select an object", keys: [..."123456789"], run: selectObject },
    remove: {
      title: "Remove the object and its prompts",
      keys: [],
      run: () => sendEdit({ kind: "remove" }),
      isEnabled: () => model.state.objects.length > 0,
    },
    track: {
      title: "Track",
      keys: ["T"],
      run: () => postRequest("track"),
      isEnabled: () => (model.state.marks.length > 0 || model.isSaving) && !isTaskRunning(),
    },
    cancel: {
      title: "Cancel",
      keys: ["C"],
      run: () => postRequest("cancel"),
      isEnabled: isTaskRunning,
    },
    export: {
      title: "Export",
      keys: ["X"],
      run: () => getElement("export-dialog").showModal(),
      isEnabled: hasResult,
    },
  },
  Frames: {
    play: {
      title: "Play or pause",
      keys: ["Space"],
      run: () => (model.isPlaying ? pause() : play()),
    },
    back: createSeekCommand(-1, "←", "One frame back"),
    forward: createSeekCommand(1, "→", "One frame forward"),
    farBack: createSeekCommand(-10, "Shift+←", "Ten frames back"),
    farForward: createSeekCommand(10, "Shift+→", "Ten frames forward"),
    first: createSeekCommand(-Infinity, "Home", "First frame"),
    last: createSeekCommand(Infinity, "End", "Last frame"),
    nextLowConfidence: {
      title: "Next doubtful or lost segment",
      keys: ["D"],
      run: seekLowConfidence,
      isEnabled: hasResult,
    },
  },
  View: {
    zoomIn: { title: "Zoom in, also with the wheel", keys: ["+", "="], run: () => zoomBy(1.5) },
    zoomOut: { title: "Zoom out", keys: ["-"], run: () => zoomBy(1 / 1.5) },
    fit: { title: "Fit the frame", keys: ["0"], run: fitFrame },
    pan: createToolCommand("pan", "H", "Pan, also with the middle button"),
    masks: {
      title: "Show or hide the masks",
      keys: ["M"],
      run: () => update({ showsMasks: !model.showsMasks }),
      isActive: () => model.showsMasks,
    },
    help: { title: "Shortcuts", keys: ["?"], run: () => getElement("help-dialog").showModal() },
  },
};

function resizeBrush(factor) {
  const size = Math[factor > 1 ? "ceil" : "floor"](model.brushSize * factor);
  update({ brushSize: clamp(size, 1, MAX_BRUSH_SIZE) });
}

async function restoreRevision(action) {
  const frame = (await postRequest(`history/${action}`))?.changedFrame ?? null;
  if (frame !== null) seek(frame);
}

async function addObject() {
  // Create the placeholder object of an empty list first, so that the list grows by one row.
  if (!model.state.objects.length) await sendEdit({ kind: "label" });
  const object = model.state.freeId;
  if (await sendEdit({ kind: "label", object })) update({ selectedId: object, tool: "box" });
}

function selectObject(key) {
  const object = getObjects()[key - 1];
  if (object) update({ selectedId: object.id });
}

/** Seek to the next low-confidence segment of any object, wrapping at the end of the clip. */
function seekLowConfidence() {
  const { frameCount } = model.state;
  for (let offset = 1; offset <= frameCount; offset++) {
    const index = (model.targetIndex + offset) % frameCount;
    const object = getObjects().find(({ id }) => {
      const isLow = (frame) => model.confidence[id]?.[frame] < LOW_CONFIDENCE;
      return isLow(index) && !isLow(index - 1);
    });
    if (object) {
      update({ selectedId: object.id });
      return seek(index);
    }
  }
  showNotification("No frame is doubtful or lost");
}
