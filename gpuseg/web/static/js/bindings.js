// Binds buttons and keys to the commands, and fills the shortcuts dialog.

import { COMMAND_GROUPS } from "./commands.js";
import { bindProperty, createElement, getElement } from "./dom.js";
import { setIcon } from "./icons.js";
import { model } from "./model.js";

const COMMANDS = Object.assign({}, ...Object.values(COMMAND_GROUPS));
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→" };

const isEnabled = (command) => command.isEnabled?.() ?? true;
const hasKeys = (command) => command.keys.length > 0;
const formatKey = (key) => (/Mac/.test(navigator.platform) ? key.replace("Ctrl", "⌘") : key);

export function startBindings() {
  for (const button of document.querySelectorAll("[data-icon]"))
    setIcon(button, button.dataset.icon);
  for (const button of document.querySelectorAll("[data-command]")) bindButton(button);
  document.addEventListener("keydown", handleKeyDown);
  document.addEventListener("click", handleClick);
  getElement("shortcuts").append(...Object.entries(COMMAND_GROUPS).map(createHelpSection));
  getElement("prompts-path").textContent = model.state.promptsPath;
}

function bindButton(button) {
  const command = COMMANDS[button.dataset.command];
  const [key] = command.keys;
  button.title = key ? `${command.title} (${formatKey(key)})` : command.title;
  if (!button.textContent) button.ariaLabel = command.title;
  button.addEventListener("click", () => command.run());
  bindProperty(button, "disabled", () => !isEnabled(command));
  bindProperty(button, "ariaPressed", () => command.isActive?.() ?? null);
}

function handleClick({ target, detail }) {
  if (target.matches("dialog .close")) target.closest("dialog").close();
  // Remove focus after a click, so that Space plays the video instead of activating the button.
  if (detail) target.closest("button")?.blur();
}

function handleKeyDown(event) {
  const { target } = event;
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  if (target.matches("input:not([type=range])")) {
    if (["Enter", "Escape"].includes(event.key)) target.blur();
    return;
  }
  const key = getKeyName(event);
  const isHandledByControl =
    (key === "Space" && target.matches("button")) || (/[←→]/.test(key) && target.matches("input"));
  const command = Object.values(COMMANDS).find(({ keys }) => keys.includes(key));
  if (!command || isHandledByControl) return;
  event.preventDefault();
  if (isEnabled(command) && (command.repeats || !event.repeat)) command.run(key);
}

function getKeyName(event) {
  const name =
    KEY_NAMES[event.key] ?? (event.key.length === 1 ? event.key.toUpperCase() : event.key);
  // Some keyboard layouts need Shift or AltGr to type a symbol or a digit.
  const isSymbol = event.key.length === 1 && !/[a-z ]/i.test(event.key);
  const isCommand = (event.ctrlKey && !event.altKey) || event.metaKey;
  const modifiers = [
    isCommand && "Ctrl",
    !isSymbol && event.altKey && "Alt",
    !isSymbol && event.shiftKey && "Shift",
  ];
  return [...modifiers.filter(Boolean), name].join("+");
}

function createHelpSection([group, commands]) {
  const rows = Object.values(commands).filter(hasKeys).map(createHelpRow);
  return createElement("section", {}, createElement("h3", {}, group), ...rows);
}

function createHelpRow({ title, keys }) {
  const keyText = keys.length > 2 ? `${keys[0]} to ${keys.at(-1)}` : keys[0];
  const shortcut = createElement("kbd", {}, formatKey(keyText));
  return createElement("p", {}, createElement("span", {}, title), shortcut);
}
