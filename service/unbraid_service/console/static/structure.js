// One structure: its state, a stretch of its history, and what can be done about it.
import { address, ask, baselinePath, structureLink } from "./api.js";
import { Page } from "./page.js";
import { ACTIONS } from "./structure-actions.js";
import { Field, Loading, go, html, useLoaded, useState, useTitle } from "./ui.js";

const REFRESH_SECONDS = 60;

export function Structure({ name, query: { from, to } }) {
  useTitle(name);
  const path = baselinePath(name);
  const view = address(`console/structures/${encodeURIComponent(name)}`, { from, to });
  const loaded = useLoaded(
    () => Promise.all([ask(view), ask(path)]),
    [view],
    () => REFRESH_SECONDS,
  );
  const [open, setOpen] = useState();
  const [outcome, setOutcome] = useState([]);
  const wayOn =
    from || to
      ? html`<a href=${structureLink(name)}>See its whole history</a>`
      : html`<a href="#/fleet">Go to the fleet</a>`;
  if (!loaded.data) return html`<${Loading} of=${loaded}>${wayOn}<//>`;

  const [text, baseline] = loaded.data;
  const Form = ACTIONS[open];
  function done(...sentences) {
    setOpen();
    setOutcome(sentences);
    loaded.reload();
  }
  function choose(title) {
    setOpen(title === open ? undefined : title);
    setOutcome([]);
  }
  const second = (seconds) => new Date(1000 * seconds).toISOString().replace(/\.\d+/, "");
  const zoom = (first, last) =>
    go(structureLink(name, { from: second(first), to: second(last + 1) }));
  const offered = Object.keys(ACTIONS).filter(
    (title) => title !== "Mark as seen" || baseline.state !== "ok",
  );

  const button = (title) =>
    html`<button aria-expanded=${title === open} onClick=${() => choose(title)}>${title}</button>`;
  const stretch = html`<${Stretch} name=${name} from=${from} to=${to} />`;

  return html`<${Loading} of=${loaded} />
    <${Page} text=${text} onZoom=${zoom} after=${{ modes: stretch }}>
      <div class="buttons on-screen">${offered.map(button)}</div>
      ${
        Form &&
        html`<div class="panel on-screen">
        <${Form} baseline=${baseline} path=${path} from=${from} to=${to} done=${done} />
      </div>`
      }
      ${
        outcome.length > 0 &&
        html`<div class="notice on-screen" role="status">
        ${outcome.map((each) => html`<p>${each}</p>`)}
      </div>`
      }
    <//>`;
}

// The stretch of history that is shown and downloaded. It is in the address, so Back zooms out.
function Stretch({ name, from, to }) {
  const path = baselinePath(name);
  function show(event) {
    event.preventDefault();
    go(structureLink(name, Object.fromEntries(new FormData(event.target))));
  }
  return html`<section class="on-screen">
    <form key="${from} ${to}" class="buttons" onSubmit=${show}>
      <${Field} name="from" type="date" defaultValue=${from?.slice(0, 10)} />
      <${Field} name="to" type="date" defaultValue=${to?.slice(0, 10)} />
      <button>Show</button>
      ${(from || to) && html`<a class="button" href=${structureLink(name)}>Whole history</a>`}
      <a class="button" href=${address(`${path}/history`, { from, to, format: "csv" })}>History CSV</a>
      <a class="button" href=${address(`${path}/report`, { from, to })}
        download="${name}.html">Report</a>
      <a class="button" href=${address("#/jobs", { baseline: name })}>Its jobs</a>
    </form>
    <p class="note">Drag across a chart to zoom, and point at a dot to read it.</p>
  </section>`;
}
