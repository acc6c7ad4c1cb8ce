// Seeking and playback. A frame and its overlay are displayed together, so they stay in sync.

import { getJson, request } from "./api.js";
import { clamp } from "./dom.js";
import { model, update, watch } from "./model.js";
import { showNotification } from "./notifications.js";

const PREFETCH_COUNT = 4;
// When playback lags, one more frame is skipped for each multiple of this lag.
const LAG_MILLISECONDS = 100;
const MAX_SKIP_COUNT = 3;

let isLoading = false;
let playbackToken = null;

export function seek(index) {
  playbackToken = null;
  update({ targetIndex: clamp(index, 0, model.state.frameCount - 1), isPlaying: false });
}

export const pause = () => model.isPlaying && seek(model.frame.index);

export async function play() {
  if (!model.frame) return;
  const token = (playbackToken = {});
  const pending = [];
  let lastIndex = model.frame.index + 1 < model.state.frameCount ? model.frame.index : -1;
  let startTime = null; // The value of performance.now() at clip time 0.
  let skipCount = 0;
  update({ isPlaying: true });
  while (playbackToken === token) {
    while (pending.length < PREFETCH_COUNT && lastIndex + 1 < model.state.seekableCount) {
      lastIndex = Math.min(lastIndex + 1 + skipCount, model.state.seekableCount - 1);
      const width = Math.ceil(model.state.width * model.view.scale * devicePixelRatio);
      pending.push(loadFrame(lastIndex, width));
    }
    const frame = await pending.shift();
    if (!frame) break;
    startTime ??= performance.now() - 1000 * frame.time;
    const getLag = () => performance.now() - startTime - 1000 * frame.time;
    // After a stall, shift the clock instead of fast-forwarding.
    startTime += Math.max(getLag() - (MAX_SKIP_COUNT + 0.5) * LAG_MILLISECONDS, 0);
    skipCount = Math.max(Math.floor(getLag() / LAG_MILLISECONDS), 0);
    while (playbackToken === token && getLag() < 0) await new Promise(requestAnimationFrame);
    if (playbackToken === token) displayFrame(frame, { targetIndex: frame.index });
    else frame.image.close();
  }
  for (const frame of pending) frame.then((unused) => unused?.image.close());
  if (playbackToken === token) pause();
}

const clampIndex = (frameCount) => model.targetIndex >= frameCount && seek(model.targetIndex);

export function startPlayer() {
  const getAvailability = () => [model.isOnline, model.state.seekableCount, getVersion()];
  watch(() => [model.targetIndex, model.isPlaying, ...getAvailability()], loadTargetFrame);
  watch(() => model.state.frameCount, clampIndex);
}

/** Return a key that changes whenever the overlay of any frame may have changed. */
const getVersion = () => `${model.state.revision} ${model.state.runNumber}`;
const isDisplayedFullSize = (index) => model.frame?.index === index && model.frame.isFullSize;

/** Load one frame at a time, so that scrubbing skips intermediate frames. */
async function loadTargetFrame() {
  const { targetIndex } = model;
  if (isLoading || model.isPlaying || targetIndex >= model.state.seekableCount) return;
  if (isDisplayedFullSize(targetIndex) && model.frame.version === getVersion()) return;
  isLoading = true;
  const frame = await loadFrame(targetIndex);
  isLoading = false;
  // Playback during the load may have closed a reused image, which sets its width to 0.
  if (frame?.image.width && !model.isPlaying) displayFrame(frame);
  if (frame || targetIndex !== model.targetIndex) loadTargetFrame();
}

/** `width` permits a downscaled image. On failure, show the error and resolve to null. */
async function loadFrame(index, width) {
  const version = getVersion();
  const isCached = !width && isDisplayedFullSize(index);
  try {
    const [image, overlay] = await Promise.all([
      isCached ? model.frame.image : loadImage(`frames/${index}${width ? `?width=${width}` : ""}`),
      getJson(`overlays/${index}`),
    ]);
    return { ...overlay, image, isFullSize: !width, version };
  } catch (error) {
    showNotification(error.message, "error");
    return null;
  }
}

const loadImage = async (path) => createImageBitmap(await (await request(path)).blob());

function displayFrame(frame, changes = {}) {
  const previousImage = model.frame?.image;
  const isCurrent = frame.version === getVersion();
  const previews = model.previews.filter((preview) => !(preview.isSaved && isCurrent));
  update({ frame, previews, ...changes });
  if (previousImage !== frame.image) previousImage?.close();
}
