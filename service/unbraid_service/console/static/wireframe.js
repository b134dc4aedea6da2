// The report's moving shapes (report/wireframe.py), from any side.
import { Field, html, useState } from "./ui.js";

const FRAMES = 12;
const radians = (degrees) => (degrees * Math.PI) / 180;

function projection({ turn, tilt }) {
  const [cos, sin] = [Math.cos(radians(turn)), Math.sin(radians(turn))];
  const [up, towards] = [Math.cos(radians(tilt)), Math.sin(radians(tilt))];
  return ([x, y, z]) => [x * cos + y * sin, (x * sin - y * cos) * towards - z * up];
}

const path = (strokes, places) =>
  strokes
    .map((stroke) => `M${stroke.map((at) => places[at].map(Math.round).join(" ")).join(" ")}`)
    .join("");

// `still` holds the report's own figures, whose captions are used again.
export function Wireframes({ wireframe: { points, layers, shapes, margin, ...first }, still }) {
  const [view, setView] = useState(first);
  const project = projection(view);
  const rest = points.map(project);
  const [across, down] = [0, 1].map(
    (side) => Math.max(...rest.map((place) => Math.abs(place[side]))) + margin,
  );

  function drag({ buttons, movementX, movementY }) {
    if (!buttons) return;
    setView(({ turn, tilt }) => ({
      turn: (turn - movementX + 360) % 360,
      tilt: Math.max(-90, Math.min(90, tilt + movementY)),
    }));
  }

  function figure([source, parts]) {
    const [real, imaginary] = parts.map((part) => part.map(project));
    const frames = Array.from({ length: FRAMES + 1 }, (_, frame) => {
      const phase = (2 * Math.PI * frame) / FRAMES;
      return rest.map((place, at) =>
        place.map(
          (value, side) =>
            value + real[at][side] * Math.cos(phase) - imaginary[at][side] * Math.sin(phase),
        ),
      );
    });
    const caption = still.querySelector(`[data-source="${source}"] figcaption`);
    return html`<figure>
      <figcaption><span class="badge mode">${source}</span>${caption.lastChild.data}</figcaption>
      <svg class="wireframe" viewBox="${-across} ${-down} ${2 * across} ${2 * down}" role="img"
        aria-label="Shape of source ${source} on the structure" onPointerMove=${drag}>
        ${Object.entries(layers).map(
          ([style, strokes]) => html`<path class="${style} rest" d=${path(strokes, rest)} />
            <path class="${style} still" d=${path(strokes, frames[0])} />
            <path class="${style} moving">
              <animate attributeName="d" dur="1.6s" repeatCount="indefinite"
                values=${frames.map((places) => path(strokes, places)).join(";")} />
            </path>`,
        )}
      </svg>
    </figure>`;
  }

  const slider = (name, min, max) =>
    html`<${Field} name=${name} unit="or drag a shape" type="range" min=${min} max=${max}
      value=${view[name]}
      onInput=${({ target }) => setView({ ...view, [name]: Number(target.value) })} />`;
  return html`<div class="fields">${slider("turn", 0, 360)}${slider("tilt", -90, 90)}</div>
    <div class="cards">${Object.entries(shapes).map(figure)}</div>`;
}
