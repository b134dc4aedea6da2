// All structures, and making the baseline of one.
import { address, ask, baselinePath, structureLink } from "./api.js";
import { JobTable, modesIn } from "./jobs.js";
import { Page } from "./page.js";
import { names } from "./request.js";
import {
  Action,
  Field,
  Loading,
  counted,
  go,
  html,
  useLayoutEffect,
  useLoaded,
  useState,
  useTitle,
} from "./ui.js";

const REFRESH_SECONDS = 15;

export function Fleet() {
  useTitle("Fleet");
  const page = useLoaded(
    () => ask("console/fleet"),
    [],
    () => REFRESH_SECONDS,
  );
  const [wanted, setWanted] = useState("");
  useLayoutEffect(() => {
    for (const row of document.querySelectorAll("#fleet tbody tr")) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted.toLowerCase());
    }
  }, [page.data, wanted]);
  return html`<${Loading} of=${page} />
    <${Page} text=${page.data}>
      <div class="buttons on-screen">
        <input type="search" aria-label="Find a structure" placeholder="Find a structure"
          onInput=${({ target }) => setWanted(target.value)} />
        <a class="button" href="#/baselines/new">New baseline</a>
      </div>
    <//>`;
}

// Sends the file of ObservationFields: a table of frequencies, or a JSON document.
export function sendFile(path, method, given) {
  const file = given.get("file");
  if (/\.json$/i.test(file.name)) return ask(path, { method, body: file });
  const query = new URLSearchParams();
  for (const role of ["frequencies", "conditions"]) {
    for (const name of names(given.get(role))) query.append(role, name === "none" ? "" : name);
  }
  const body = new FormData();
  body.append("file", file);
  return ask(`${path}?${query}`, { method, body });
}

export const ObservationFields = ({ text }) => html`
  <${Field} name="file" text=${text} type="file" required />
  <${Field} name="frequencies" unit="their columns" placeholder="found by their names" />
  <${Field} name="conditions" unit="their columns, or none" placeholder="found by their names" />
`;

export function NewBaseline({ query }) {
  useTitle("New baseline");
  const [source, setSource] = useState("jobs");
  const [ticked, setTicked] = useState([]);
  const sources = { jobs: "past jobs", file: "a file" };

  async function make(given) {
    const name = given.get("name").trim();
    if (source === "jobs" && !ticked.length) throw new Error("Tick the jobs of healthy records.");
    const { baselines } = await ask("baselines");
    const exists = baselines.some((each) => each.name === name);
    if (
      exists &&
      !confirm(`${name} has a baseline already. Replace its healthy records? Its history stays.`)
    )
      return;
    if (source === "jobs") await ask(baselinePath(name), { method: "PUT", body: { jobs: ticked } });
    else await sendFile(baselinePath(name), "PUT", given);
    go(structureLink(name));
  }

  return html`<h1>New baseline</h1>
    <p class="lead">Use eight healthy records or more, spread over the weather and traffic that the
      structure will meet.</p>
    <${Action} act=${make} button="Make the baseline">
      <div class="fields wide">
        <${Field} name="name" defaultValue=${query.name} placeholder="such as pier-2" required
          maxlength="100"
          pattern="(?!\\.\\.?$)[^\\/]+" title="A name without a slash" />
        <${Field} name="source" text="Made from" options=${sources} value=${source}
          onChange=${({ target }) => setSource(target.value)} />
        ${
          source === "file" &&
          html`<${ObservationFields}
          text="A table of frequencies, or an exported baseline" />`
        }
      </div>
      ${source === "jobs" && html`<${HealthyJobs} ticked=${ticked} onTick=${setTicked} />`}
    <//>`;
}

function HealthyJobs({ ticked, onTick }) {
  const [cursor, setCursor] = useState();
  const page = useLoaded(() => ask(address("jobs", { status: "succeeded", cursor })), [cursor]);
  if (!page.data) return html`<${Loading} of=${page} />`;
  const jobs = page.data.jobs.filter(modesIn);
  const tickAll = () => onTick([...new Set([...ticked, ...jobs.map(({ id }) => id)])]);
  return html`<h3>Jobs that found modes</h3>
    <${JobTable} jobs=${jobs} ticked=${ticked} onTick=${onTick} />
    <p class="buttons">
      <button type="button" onClick=${tickAll}>Tick all these</button>
      ${cursor && html`<button type="button" onClick=${() => setCursor()}>Newest</button>`}
      ${
        page.data.next &&
        html`<button type="button"
        onClick=${() => setCursor(page.data.next)}>Older</button>`
      }
      <span class="note">${counted(ticked.length, "job")} ticked</span>
    </p>`;
}
