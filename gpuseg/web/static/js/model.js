// The page's state. Modules change it with `update`, and subscribe to it with `watch`.

export const model = {
  state: null, // The latest state received from the server.
  confidence: {}, // By object id, a percentage or LOST for each tracked frame.
  isOnline: true,
  isSaving: false,
  targetIndex: 0, // The requested frame, which may not be loaded yet.
  frame: null, // The displayed frame: its index, time, image and shapes.
  isPlaying: false,
  selectedId: 1,
  tool: "box",
  brushSize: 24, // In frame pixels.
  showsMasks: true,
  previews: [], // Previews of gestures that are in progress, or whose masks are not loaded yet.
  pointer: null,
  view: { scale: 1, left: 0, top: 0 },
};

export const LOST = -1;
export const LOW_CONFIDENCE = 60;

const watchers = [];

export function update(changes) {
  Object.assign(model, changes);
  for (const watcher of watchers) watcher();
}

/** Call `callback` now and whenever the value, or array of values, of `select()` changes. */
export function watch(select, callback) {
  let previous = null;
  const watcher = () => {
    const values = [select()].flat();
    const isUnchanged = (value, index) => Object.is(value, previous[index]);
    if (previous?.length === values.length && values.every(isUnchanged)) return;
    previous = values;
    callback(...values);
  };
  watchers.push(watcher);
  watcher();
}

export const getColor = (id) => model.state.colors[id];
export const getName = (object) => object.name || `Object ${object.id}`;
export const isTaskRunning = () => model.state.task?.status === "running";
export const isBrushTool = (tool) => tool === "brush" || tool === "eraser";
export const getSelectedShape = () => model.frame?.shapes.find(({ id }) => id === model.selectedId);
export const getMarks = (id) => model.state.marks.filter((mark) => mark.object === id);

/** If there are no objects, return a placeholder for the one that the first prompt creates. */
export function getObjects() {
  return model.state.objects.length ? model.state.objects : [{ id: model.state.freeId ?? 1 }];
}
