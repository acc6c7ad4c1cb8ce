// A message over the stage that is hidden after a timeout.

import { capitalize, getElement } from "./dom.js";

const TIMEOUT_MILLISECONDS = { plain: 4000, error: 10000 };
let timer;

export function showNotification(message, kind = "plain") {
  const notification = getElement("notification");
  Object.assign(notification, { textContent: capitalize(message), className: kind, hidden: false });
  clearTimeout(timer);
  timer = setTimeout(hideNotification, TIMEOUT_MILLISECONDS[kind]);
}

export function hideNotification() {
  getElement("notification").hidden = true;
}
