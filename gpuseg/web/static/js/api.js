// The API client. Changes are sent one at a time, and the state is polled between them.

import { getObjects, isTaskRunning, model, update } from "./model.js";
import { hideNotification, showNotification } from "./notifications.js";

const POLL_MILLISECONDS = { busy: 200, idle: 1000 };

let queue = Promise.resolve();
let pendingCount = 0;
let timer;

export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("gpuseg annotate is not responding");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? "gpuseg annotate failed: see its terminal for the error");
}

export const getJson = async (path) => (await request(path)).json();

/** Resolve to the new state. If the request is rejected, show the error and resolve to null. */
export function postRequest(path, fields = {}) {
  update({ isSaving: ++pendingCount > 0 });
  return enqueue(async () => {
    try {
      const { session, revision } = model.state;
      const body = JSON.stringify({ session, revision, ...fields });
      const headers = { "Content-Type": "application/json" };
      const response = await request(path, { method: "POST", headers, body });
      hideNotification();
      return await applyState(await response.json());
    } catch (error) {
      showNotification(error.message, "error");
      await refreshState();
      return null;
    } finally {
      update({ isSaving: --pendingCount > 0 });
    }
  });
}

export const sendEdit = (change) =>
  postRequest("edit", { edit: { object: model.selectedId, ...change } });

export async function refreshState() {
  try {
    await applyState(await getJson("state"));
  } catch {
    update({ isOnline: false });
    schedulePoll(POLL_MILLISECONDS.idle);
  }
}

/** Serialize requests, so that responses are applied in order. */
function enqueue(job) {
  return (queue = queue.then(job));
}

async function applyState(state) {
  if (model.state && state.session !== model.state.session) return location.reload();
  const isNewRun = state.runNumber !== model.state?.runNumber;
  const confidence = isNewRun ? await getJson("confidence") : model.confidence;
  model.state = state;
  const ids = getObjects().map((object) => object.id);
  if (!ids.includes(model.selectedId)) model.selectedId = ids.at(model.frame ? -1 : 0);
  update({ confidence, isOnline: true });
  schedulePoll(POLL_MILLISECONDS[isTaskRunning() || !state.isCounted ? "busy" : "idle"]);
  return state;
}

function schedulePoll(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => enqueue(refreshState), milliseconds);
}
