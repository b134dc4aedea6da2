// A draft is the files and settings of a job that is not sent yet. The service drops a record when
// its job ends, so running one again needs the file that this page still holds.
import { ask, upload } from "./api.js";
import { chosenColumns, form, settingsOf } from "./request.js";
import { go, useEffect, useRef, useState } from "./ui.js";

const BLANK = { files: [], attached: {}, values: {}, model: {}, columns: [], ticked: null };
const CHOOSE_AGAIN = "Choose the file again: the service keeps no record once its job has ended.";
export const NO_RATE = "The file does not say how fast it was sampled. Give its sample_rate.";

const sent = new Map(); // each job's draft, by its id
let receiver = null; // takes dropped files, while a form is on the page
let waiting = null; // files that were dropped on a view without one

// Whether a form took the files. If not, the next one will.
export function handOver(files) {
  if (receiver) receiver(files);
  else waiting = files;
  return Boolean(receiver);
}

const titleOf = (files) =>
  files
    .map((file) => file.name)
    .join(", ")
    .slice(0, 200);
const sizeOf = (files) => files.reduce((sum, file) => sum + file.size, 0);

function remember(id, draft) {
  sent.set(id, draft);
  // Settings outlast a reload, and files cannot.
  const { values, model, columns, ticked, rateless } = draft;
  const size = sizeOf(draft.files);
  sessionStorage.setItem(id, JSON.stringify({ values, model, columns, ticked, rateless, size }));
}

function recalled(job) {
  const stored = JSON.parse(sessionStorage.getItem(job.id));
  return sent.get(job.id) ?? { ...BLANK, ...settingsOf(job), ...stored };
}

// The draft with its files' columns. Throws what must be settled before a job is made.
async function previewed(draft, post, update) {
  const { dataset, time_axis, setups, sample_rate } = draft.values;
  if (draft.files.length > 1 && !setups) {
    throw new Error("setups: Say whether they are channels, set-ups or records of their own.");
  }
  const readAs = JSON.stringify([dataset, time_axis, setups]);
  if (draft.readAs !== readAs) {
    const files = setups === "records" ? draft.files.slice(0, 1) : draft.files;
    const before = JSON.stringify(chosenColumns(draft));
    const preview = await post("console/preview", form({ ...draft, attached: {} }, files));
    draft = update({ columns: preview.columns });
    // Now that the columns are known, a number that was typed may turn out to be an index.
    if (JSON.stringify(chosenColumns(draft)) !== before) return previewed(draft, post, update);
    if (preview.problem) throw new Error(preview.problem);
    // A rate that was typed hides whether the file has one.
    draft = update({ readAs: sample_rate ? null : readAs, hasRate: preview.has_rate });
  }
  if (!draft.hasRate && !sample_rate?.trim() && !draft.rateless) throw new Error(NO_RATE);
  return draft;
}

async function submit(draft, post, signal) {
  const groups =
    draft.values.setups === "records" ? draft.files.map((file) => [file]) : [draft.files];
  const ids = [];
  for (const files of groups) {
    const job = await post("separate", form(draft, files)).catch((error) => {
      if (groups.length > 1)
        error.message = `${files[0].name}, after ${ids.length} jobs: ${error.message}`;
      throw error;
    });
    if (signal.aborted) await ask(`jobs/${job.id}/cancel`, { method: "POST" });
    signal.throwIfAborted();
    ids.push(job.id);
  }
  if (ids.length > 1) return "#/jobs";
  remember(ids[0], draft);
  return `#/jobs/${ids[0]}`;
}

// The draft of a new job, which starts with `preset` values, or of one like `job`.
export function useDraft({ job, preset = {} }) {
  const blank = { ...BLANK, values: preset };
  const [draft, setDraft] = useState(() => (job ? recalled(job) : blank));
  const [status, setStatus] = useState({});
  // What an upload that is under way must see, whatever has been drawn since it began.
  const now = useRef({ draft, shown: true }).current;

  function update(changes) {
    setDraft((now.draft = { ...now.draft, ...changes }));
    return now.draft;
  }

  async function start(changes) {
    if (now.busy) return;
    const stop = new AbortController();
    const show = (stage, fraction) =>
      setStatus({ stage, fraction, cancel: () => stop.abort(new Error("Cancelled.")) });
    const post = (path, body) =>
      upload(path, body, stop.signal, (done) =>
        done < 1 ? show("Uploading", done) : show("Reading the file"),
      );
    now.busy = true;
    show("Uploading");
    try {
      if (!update(changes).files.length) {
        throw new Error(job ? CHOOSE_AGAIN : "Choose a file first.");
      }
      const link = await submit(await previewed(now.draft, post, update), post, stop.signal);
      if (now.shown) go(link);
      setStatus({});
    } catch (error) {
      setStatus({ error });
    }
    now.busy = false;
  }

  // Settings belong to a file. They stay only for the first, or for the job's own chosen again.
  function choose(files) {
    if (!files.length || now.busy) return;
    const { files: held, size = sizeOf(files) } = now.draft;
    const stay = !held.length && (!job || (titleOf(files) === job.title && sizeOf(files) === size));
    if (!stay) now.draft = blank;
    start({ files });
  }

  useEffect(() => {
    receiver = choose;
    choose(waiting ?? []);
    waiting = null;
    return () => {
      now.shown = false;
      if (receiver === choose) receiver = null;
    };
  }, []);
  return { draft, preset, update, start, choose, ...status };
}
