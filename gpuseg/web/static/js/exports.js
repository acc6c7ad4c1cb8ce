// The export dialog.

import { postRequest } from "./api.js";
import { capitalize, createElement, formatProgress, getElement } from "./dom.js";
import { isTaskRunning, model, watch } from "./model.js";

let exportTaskNumber = null;

export function startExports() {
  watch(() => [JSON.stringify(model.state.exports), isTaskRunning()], renderExports);
  watch(() => model.state, renderStatus);
  getElement("output-path").textContent = model.state.outputPath;
}

function renderExports() {
  const isHtml = ({ path }) => path.endsWith(".html");
  const exports = model.state.exports.toSorted(
    (first, second) => isHtml(second) - isHtml(first) || second.isVideo - first.isVideo,
  );
  getElement("exports").replaceChildren(...exports.map(createExportRow));
}

function createExportRow(entry) {
  const { name, description, isWritten, isOutdated } = entry;
  const note =
    isWritten && isOutdated
      ? createElement("p", { className: "warning" }, "Exported before a name or link was changed")
      : createElement("p", { className: "muted" }, description);
  const startExport = async () => {
    exportTaskNumber = (await postRequest("export", { name }))?.task.number;
    renderStatus();
  };
  const disabled = isTaskRunning();
  const properties = { ariaLabel: `Export ${name}`, disabled, onclick: startExport };
  const button = createElement("button", properties, isWritten ? "Export again" : "Export");
  const summary = createElement("div", {}, createElement("b", {}, name), note);
  return createElement("li", {}, summary, isWritten ? createFileLink(entry) : "", button);
}

function createFileLink({ name, path, isOneFile }) {
  const isViewable = /\.(html|mp4)$/.test(path);
  if (!isViewable && !isOneFile) return createElement("code", {}, path);
  const [verb, behavior] = isViewable ? ["Open", { target: "_blank" }] : ["Save", { download: "" }];
  const link = { className: "button primary", href: `results/${path}`, ...behavior };
  return createElement("a", { ...link, ariaLabel: `${verb} ${name}` }, verb);
}

function renderStatus() {
  const { task, isStale } = model.state;
  const isExportTask = task && task.number === exportTaskNumber;
  const text = isExportTask && (isTaskRunning() ? formatProgress(task) : capitalize(task.message));
  getElement("export-status").textContent = text || "";
  getElement("export-status").className = isExportTask && task.status === "failed" ? "error" : "";
  getElement("export-stale").hidden = !isStale;
}
