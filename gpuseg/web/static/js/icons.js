// SVG line icons on a 24 x 24 grid.

const CIRCLE = "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18";
const PATHS = {
  absent: `${CIRCLE}M6 18L18 6`,
  back: "M15 6l-6 6l6 6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  box: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  brush: "M20 4L10 14M10 14c-4-1-3 5-6 6c5 1 9-2 6-6",
  cross: "M7 7l10 10M17 7L7 17",
  eraser: "M14 4l6 6L10 20H7l-4-5zM9 9l6 6M10 20h10",
  eye: "M2 12c5-9 15-9 20 0c-5 9-15 9-20 0M12 9.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 1 0 0-5",
  forward: "M9 6l6 6l-6 6",
  help: "M8 8.5c0-5 8-5 8 0c0 3-4 3-4 6.5M12 19.5v.1",
  inside: `${CIRCLE}M8 12h8M12 8v8`,
  minus: "M6 12h12",
  outside: `${CIRCLE}M8 12h8`,
  pan: "M12 3v18M3 12h18M9 6l3-3l3 3M9 18l3 3l3-3M6 9l-3 3l3 3M18 9l3 3l-3 3",
  pause: "M8 5v14M16 5v14",
  play: "M8 5l11 7l-11 7z",
  plus: "M6 12h12M12 6v12",
  redo: "M15 4l5 5l-5 5M20 9H9a5 5 0 0 0 0 10h4",
  undo: "M9 4L4 9l5 5M4 9h11a5 5 0 0 1 0 10h-4",
};
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export function setIcon(button, name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG_NAMESPACE, tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  button.querySelector("svg")?.remove();
  button.prepend(svg);
  return button;
}
