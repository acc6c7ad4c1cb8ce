// Draws each frame's outlines over the video as links. Names are set as text, never as HTML.
"use strict";

const SKIP_SECONDS = 5;
// Browsers report a frame's time to the microsecond, and may round it down.
const TIME_TOLERANCE = 1e-4;
const TAG_GAP = 8;

const getElement = (id) => document.getElementById(id);
const [player, stage, video, seek, tag] = ["player", "stage", "video", "seek", "tag"].map(getElement);
const scene = JSON.parse(getElement("scene").textContent);
const objects = scene.objects.map(addObject);

let cues = [];
let displayedTime = 0; // The displayed frame's timestamp, which `currentTime` may lead or lag.
let pointer = null;
let pressedObject = null;
let selectedObject = null; // Selected by click, tap or keyboard.
let hoveredChipObject = null;

// Objects

function parseHttpUrl(text) {
  try {
    const url = new URL(text);
    return ["http:", "https:"].includes(url.protocol) ? url : null;
  } catch {
    return null;
  }
}

function addObject({ id, name, link, color }) {
  const url = parseHttpUrl(link);
  const shape = document.createElementNS("http://www.w3.org/2000/svg", "path");
  const chip = document.createElement(url ? "a" : "button");
  const label = Object.assign(document.createElement("span"), { className: "name", dir: "auto" });
  const object = { id, name, url, color, shape, chip, isPresent: false };
  label.textContent = name;
  chip.className = "chip";
  chip.append(label);
  if (url) Object.assign(chip, { href: url.href, target: "_blank", rel: "noopener" });
  for (const element of [shape, chip]) {
    element.style.color = color;
    element.dataset.id = id;
  }
  chip.addEventListener("pointerenter", () => setHoveredChip(object));
  chip.addEventListener("pointerleave", () => setHoveredChip(null));
  chip.addEventListener("focus", () => selectObject(object));
  chip.addEventListener("blur", () => document.hasFocus() && selectObject(null));
  chip.addEventListener("click", () => activateObject(object));
  getElement("shapes").append(shape);
  getElement("objects").append(chip);
  return object;
}

function setHoveredChip(object) {
  hoveredChipObject = object;
  updateHighlight();
}

function selectObject(object) {
  selectedObject = object;
  updateHighlight();
}

function activateObject(object) {
  if (object.url) video.pause();
  getElement("spoken").textContent = object.name;
  selectObject(object);
}

function findObjectAt({ clientX, clientY }) {
  const element = document.elementFromPoint(clientX, clientY);
  return objects.find((object) => object.shape === element) ?? null;
}

// Drawing

function findCueIndex(time) {
  let [low, high] = [0, cues.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (cues[middle].startTime <= time + TIME_TOLERANCE) low = middle;
    else high = middle - 1;
  }
  return low;
}

function drawOutlines(time = displayedTime) {
  displayedTime = time;
  if (!cues.length || !video.videoWidth) return;
  const cue = JSON.parse(cues[findCueIndex(time)].text);
  const paths = new Map(cue.objects.map(({ id, path }) => [id, path]));
  for (const object of objects) {
    object.isPresent = paths.has(object.id);
    object.shape.setAttribute("d", paths.get(object.id) ?? "");
    object.chip.classList.toggle("absent", !object.isPresent);
  }
  player.dataset.frame = cue.frame;
  updateHighlight();
}

// The hit test runs on every frame, because an object can move under a stationary pointer.
function updateHighlight() {
  const hoveredObject = pointer && findObjectAt(pointer);
  const highlighted = hoveredObject ?? hoveredChipObject ?? selectedObject;
  stage.classList.toggle("hovering", Boolean(hoveredObject));
  for (const object of objects) {
    object.shape.classList.toggle("highlighted", object === highlighted);
    object.chip.classList.toggle("highlighted", object === highlighted);
  }
  tag.hidden = !highlighted?.isPresent;
  if (!tag.hidden) positionTag(highlighted);
}

function positionTag({ name, url, color, shape }) {
  getElement("tag-name").textContent = name;
  getElement("tag-site").textContent = url?.host ?? "";
  tag.style.color = color;
  const [box, bounds] = [shape.getBoundingClientRect(), stage.getBoundingClientRect()];
  const left = box.left + (box.width - tag.offsetWidth) / 2 - bounds.left;
  const top = box.top - tag.offsetHeight - TAG_GAP - bounds.top;
  const x = Math.max(TAG_GAP, Math.min(left, bounds.width - tag.offsetWidth - TAG_GAP));
  tag.style.transform = `translate(${x}px, ${Math.max(TAG_GAP, top)}px)`;
}

// Outlines are in coded pixels, which may be non-square. `videoWidth` is in display pixels.
function fitOutlines() {
  const { videoWidth: width, videoHeight: height } = video;
  getElement("outlines").setAttribute("viewBox", `0 0 ${width} ${height}`);
  getElement("shapes").setAttribute("transform", `scale(${width / scene.width} ${height / scene.height})`);
  drawOutlines();
}

function watchFrames() {
  if (video.requestVideoFrameCallback) {
    video.requestVideoFrameCallback((_, { mediaTime }) => {
      watchFrames();
      drawOutlines(mediaTime);
      showPosition();
    });
  } else {
    requestAnimationFrame(watchFrames);
    if (!video.seeking && video.currentTime !== displayedTime) drawOutlines(video.currentTime);
  }
}

// Loading

function showError(text) {
  Object.assign(getElement("trouble"), { textContent: text, hidden: false });
}

function setCues(loadedCues) {
  cues = loadedCues;
  drawOutlines();
}

function loadCuesAsScript() {
  const script = Object.assign(document.createElement("script"), { src: "outlines.js" });
  script.onload = () => setCues(window.gpusegCues);
  script.onerror = () => showError("The outlines could not be loaded, so nothing can be clicked.");
  document.head.append(script);
}

function loadCuesAsTrack() {
  const element = document.createElement("track");
  Object.assign(element, { kind: "metadata", src: "outlines.vtt", onerror: loadCuesAsScript });
  element.onload = () => setCues(element.track.cues);
  video.append(element);
  element.track.mode = "hidden";
}

// Without range requests, a browser can seek only in a fully downloaded copy of the file.
async function makeSeekable() {
  const canSeek = video.seekable.length > 0 && video.seekable.end(0) > 0;
  if (canSeek || !video.src.startsWith("http")) return;
  const response = await fetch(video.src).catch(() => null);
  if (!response?.ok) return;
  const file = await response.blob();
  const { currentTime, paused } = video;
  video.src = URL.createObjectURL(file);
  video.currentTime = currentTime;
  if (!paused) startPlayback();
}

// Controls

function startPlayback() {
  video.play().catch(() => {}); // pause() rejects a pending play(). Failures fire "error".
}

function togglePlaying() {
  if (video.paused) startPlayback();
  else video.pause();
}

function toggleFullscreen() {
  if (document.fullscreenElement) document.exitFullscreen();
  else if (document.fullscreenEnabled) player.requestFullscreen();
}

function toggleMuted() {
  video.muted = !video.muted;
}

function toggleOutlines() {
  showToggleState("reveal", player.classList.toggle("reveal"));
}

function seekBy(seconds) {
  video.currentTime += seconds;
}

function stepFrames(count) {
  if (!cues.length) return;
  video.pause();
  const currentIndex = findCueIndex(video.seeking ? video.currentTime : displayedTime);
  const index = Math.max(0, Math.min(currentIndex + count, cues.length - 1));
  video.currentTime = (cues[index].startTime + (cues[index + 1]?.startTime ?? video.duration)) / 2;
}

function showToggleState(id, isOn) {
  getElement(id).classList.toggle("on", isOn);
  getElement(id).setAttribute("aria-pressed", isOn);
}

function showPlaying() {
  getElement("play").classList.toggle("on", !video.paused);
  getElement("play").setAttribute("aria-label", video.paused ? "Play" : "Pause");
}

function showPosition() {
  const formatTime = (time) => `${Math.floor(time / 60)}:${`${Math.floor(time % 60)}`.padStart(2, "0")}`;
  const text = `${formatTime(video.currentTime)} / ${formatTime(video.duration || 0)}`;
  Object.assign(seek, { max: video.duration || 0, value: video.currentTime });
  seek.setAttribute("aria-valuetext", text);
  getElement("clock").textContent = text;
}

const KEY_BINDINGS = {
  " ": togglePlaying,
  k: togglePlaying,
  f: toggleFullscreen,
  m: toggleMuted,
  o: toggleOutlines,
  ",": () => stepFrames(-1),
  ".": () => stepFrames(1),
  arrowleft: () => seekBy(-SKIP_SECONDS),
  arrowright: () => seekBy(SKIP_SECONDS),
  escape: () => selectObject(null),
};

document.addEventListener("keydown", (event) => {
  const action = KEY_BINDINGS[event.key.toLowerCase()];
  const pressesButton = event.key === " " && event.target instanceof HTMLButtonElement;
  if (!action || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

stage.addEventListener("pointermove", (event) => {
  pointer = event.pointerType === "touch" ? null : event;
  updateHighlight();
});
stage.addEventListener("pointerleave", () => {
  pointer = null;
  updateHighlight();
});
// Hit-test on pointerdown, because the object may have moved by the time of the click.
stage.addEventListener("pointerdown", (event) => (pressedObject = findObjectAt(event)));
stage.addEventListener("click", () => {
  if (pressedObject) activateObject(pressedObject);
  else selectObject(null);
  if (pressedObject?.url) window.open(pressedObject.url.href, "_blank", "noopener");
  if (!pressedObject) togglePlaying();
});

getElement("play").addEventListener("click", togglePlaying);
getElement("reveal").addEventListener("click", toggleOutlines);
getElement("mute").addEventListener("click", toggleMuted);
getElement("fullscreen").addEventListener("click", toggleFullscreen);
getElement("fullscreen").hidden = !document.fullscreenEnabled;
seek.addEventListener("input", () => (video.currentTime = seek.valueAsNumber));
document.addEventListener("fullscreenchange", () => showToggleState("fullscreen", !!document.fullscreenElement));
new ResizeObserver(() => updateHighlight()).observe(stage);

video.addEventListener("play", showPlaying);
video.addEventListener("pause", showPlaying);
video.addEventListener("timeupdate", showPosition);
video.addEventListener("volumechange", () => showToggleState("mute", video.muted));
video.addEventListener("error", showPlaybackError);
video.addEventListener("loadedmetadata", initializePlayer);

function showPlaybackError() {
  showError("The video could not be played.");
}

function initializePlayer() {
  fitOutlines();
  showPosition();
  makeSeekable();
}

// These events may have fired before this deferred script ran.
if (video.error) showPlaybackError();
if (video.readyState >= video.HAVE_METADATA) initializePlayer();
watchFrames();
// Browsers do not load a text track from a file: URL.
if (location.protocol === "file:") loadCuesAsScript();
else loadCuesAsTrack();
