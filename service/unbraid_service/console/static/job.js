// A new job, and one job from the queue to its report.
import { ask, structureLink } from "./api.js";
import { useDraft } from "./draft.js";
import { JobForm, Progress } from "./job-form.js";
import { Page } from "./page.js";
import {
  Action,
  Loading,
  Problem,
  Tick,
  go,
  html,
  toggled,
  useEffect,
  useLoaded,
  useRef,
  useState,
  useTitle,
} from "./ui.js";

export const NewJob = ({ query }) =>
  html`<${NewJobFor} key=${query.baseline} baseline=${query.baseline} />`;

function NewJobFor({ baseline }) {
  useTitle("New job");
  const form = useDraft({ preset: baseline ? { baseline } : {} });
  return html`<h1>${baseline ? `Compare a record with ${baseline}` : "What is in this record?"}</h1>
    <p class="lead">Find the modes and sources in mixed signals, with their uncertainties.</p>
    <${JobForm} form=${form} />`;
}

export function Job({ name: id }) {
  const waitForEnd = () => ask(`jobs/${id}`, { headers: { Prefer: "wait=1" } });
  const job = useLoaded(waitForEnd, [id], ({ finished_at }) => (finished_at ? null : 0.1));
  useTitle(job.data?.title || "Job");
  return html`<${Loading} of=${job}><a href="#/jobs">See past jobs</a><//>
    ${job.data && html`<${KnownJob} job=${job.data} />`}`;
}

function KnownJob({ job }) {
  const form = useDraft({ job });
  const [error, setError] = useState();
  const settings = useRef();
  const unfinished = job.status === "failed" || job.status === "cancelled";
  useEffect(() => {
    if (!form.error && !form.stage && !unfinished) return;
    settings.current.open = true;
    settings.current.scrollIntoView({ block: "nearest" });
  }, [form.error, Boolean(form.stage), unfinished]);

  const cancel = () => ask(`jobs/${job.id}/cancel`, { method: "POST" }).catch(setError);
  const remove = () => ask(`jobs/${job.id}`, { method: "DELETE" }).then(() => go("#/jobs"));
  const controls = html`
    <div class="buttons on-screen">
      ${job.summary && html`<${Downloads} job=${job} />`}
      ${
        job.baseline &&
        html`<a class="button"
        href=${structureLink(job.baseline)}>Open ${job.baseline}</a>`
      }
      ${
        job.finished_at &&
        html`<${Action} act=${remove}
        button="Delete" plain sure="Delete this job, with its result and report?" />`
      }
    </div>
    <details ref=${settings} id="again" class="on-screen">
      <summary>Change the settings, or the file</summary>
      <${JobForm} form=${form} />
    </details>
  `;
  if (job.summary) return html`<${Report} job=${job} form=${form} controls=${controls} />`;
  return html`<h1>${job.title || "Job"}</h1>
    ${
      job.finished_at
        ? html`<${Problem} error=${new Error(job.error?.detail ?? "Cancelled.")} />`
        : html`<${Progress} stage=${job.status === "queued" ? "Waiting for a worker" : "Separating"}
          fraction=${job.progress} cancel=${cancel} /><${Problem} error=${error} />`
    }
    ${controls}`;
}

function Report({ job, form, controls }) {
  const page = useLoaded(() => ask(`console/jobs/${job.id}`), [job.id]);
  const refit = html`<${Refit} summary=${job.summary} form=${form} />`;
  return html`<${Loading} of=${page} />
    <${Page} text=${page.data} after=${{ sources: refit }}>${controls}<//>`;
}

function Downloads({ job: { id, summary, arrays_expire_at } }) {
  const modes = [summary, ...(summary.windows ?? [])].some(({ sources }) =>
    sources.some(({ kind }) => kind === "mode"),
  );
  const arrays = new Date(arrays_expire_at) > new Date();
  const formats = {
    "Modes CSV": modes && "modes-csv",
    UFF: modes && !summary.windows && "uff",
    "Sources CSV": arrays && "csv",
    WAV: arrays && !modes && summary.diagnostics.sample_rate && "wav",
    npz: arrays && "npz",
  };
  const saved = (ending) => `unbraid-${id.slice(0, 8)}${ending}`;
  return html`<span class="note">Download</span>
    <a class="button primary" href="jobs/${id}/report" download=${saved("-report.html")}>Report</a>
    ${Object.entries(formats).map(
      ([text, format]) =>
        format && html`<a class="button" href="jobs/${id}/result?format=${format}">${text}</a>`,
    )}
    <a class="button" href=${arrays ? `jobs/${id}/result` : `jobs/${id}`}
      download=${saved(".json")}>JSON</a>
    <button onClick=${() => print()}>Print</button>`;
}

// Overrules the search: the record is fitted again with exactly the peaks that are ticked.
function Refit({ summary, form }) {
  const modes = summary.sources.filter(({ kind }) => kind === "mode");
  const peaks = [...modes, ...(summary.candidates ?? [])].sort((a, b) => a.frequency - b.frequency);
  const [ticked, setTicked] = useState(modes);
  if (!peaks.length) return null;
  const unit = summary.diagnostics.sample_rate ? "Hz" : "cycles/sample";

  function refit() {
    const frequencies = peaks
      .filter((peak) => ticked.includes(peak))
      .map(({ frequency }) => frequency.toPrecision(6));
    form.start({
      model: {
        ...form.draft.model,
        sources: "",
        from_job: "",
        frequencies: frequencies.join(", "),
      },
    });
  }
  return html`<section id="refit" class="panel on-screen">
    <h3>Which peaks are modes?</h3>
    <div class="ticks">
      ${peaks.map(
        (peak) => html`<${Tick} checked=${ticked.includes(peak)}
          onChange=${() => setTicked(toggled(ticked, peak))}>
          ${peak.frequency.toPrecision(4)} ${unit}${!modes.includes(peak) && ", a candidate"}
        <//>`,
      )}
    </div>
    <button disabled=${!ticked.length || Boolean(form.stage)}
      onClick=${refit}>Refit with these</button>
  </section>`;
}
