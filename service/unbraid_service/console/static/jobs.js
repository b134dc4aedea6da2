// Past jobs, newest first.
import { address, ask, structureLink } from "./api.js";
import { reworded } from "./labels.js";
import {
  Field,
  Headings,
  Loading,
  counted,
  go,
  html,
  moment,
  toggled,
  useLoaded,
  useTitle,
} from "./ui.js";

const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];
const PAGE = 25;

export function Jobs({ query: { status, baseline, cursor } }) {
  useTitle("Jobs");
  const soon = ({ jobs }) => (jobs.every((job) => job.finished_at) ? 15 : 2);
  const page = useLoaded(
    () => ask(address("jobs", { status, baseline, cursor, limit: PAGE })),
    [status, baseline, cursor],
    soon,
  );
  const options = { "": "any", ...Object.fromEntries(STATUSES.map((each) => [each, each])) };
  const link = (changes) => address("#/jobs", { status, baseline, ...changes });
  return html`<h1>Jobs${baseline && ` compared with ${baseline}`}</h1>
    <div class="fields on-screen">
      <${Field} name="status" options=${options} value=${status ?? ""}
        onChange=${({ target }) => go(link({ status: target.value }))} />
    </div>
    <${Loading} of=${page}><a href="#/jobs">See all jobs</a><//>
    ${page.data && html`<${JobTable} jobs=${page.data.jobs} />`}
    <p class="buttons on-screen">
      ${cursor && html`<a class="button" href=${link()}>Newest</a>`}
      ${
        page.data?.next &&
        html`<a class="button"
        href=${link({ cursor: page.data.next })}>Older</a>`
      }
    </p>`;
}

export const modesIn = (job) =>
  job.summary?.sources.filter(({ kind }) => kind === "mode").length ?? 0;

function outcome(job) {
  if (job.error) return reworded(job.error.detail);
  if (!job.summary) return job.status === "running" ? `${Math.floor(100 * job.progress)}%` : "";
  const { sources, windows, warnings } = job.summary;
  const modes = modesIn(job);
  const found = windows
    ? counted(windows.length, "window")
    : counted(modes || sources.length, modes ? "mode" : "source");
  return warnings.length ? `${found}, ${counted(warnings.length, "warning")}` : found;
}

// With `ticked`, a list of ids, each job has a box.
export function JobTable({ jobs, ticked, onTick }) {
  if (!jobs.length) return html`<p>There are none. <a href="#/">Start a job</a>.</p>`;
  const row = (job) => {
    const title = job.title || `job ${job.id.slice(0, 8)}`;
    return html`<tr key=${job.id}>
      <th scope="row" class="words">
        ${
          ticked &&
          html`<input type="checkbox" aria-label=${title} checked=${ticked.includes(job.id)}
            onChange=${() => onTick(toggled(ticked, job.id))} />`
        }
        <a href="#/jobs/${job.id}">${title}</a>
      </th>
      <td class="words"><span class="tag ${job.status}">${job.status}</span></td>
      <td class="sentence">
        ${outcome(job)}
        ${
          job.baseline &&
          html`${" for "}<a
          href=${structureLink(job.baseline)}>${job.baseline}</a>`
        }
      </td>
      <td class="words" data-label="Sent (UTC)"><time>${moment(job.created_at)}</time></td>
    </tr>`;
  };
  return html`<table class="rows">
    <${Headings} of=${["File", "Status", "Result", "Sent (UTC)"]} />
    <tbody>${jobs.map(row)}</tbody>
  </table>`;
}
