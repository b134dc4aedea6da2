// Addresses are relative, so that the page also works under a proxy's prefix.
const $ = (id) => document.getElementById(id);
const fields = $("form").elements;
const given = (name) => fields[name].value.trim();
const PASSING = [429, 502, 503, 504];
const ASKABLE = /\b(columns|dataset|time_axis|sample_rate|window|band|labels|baseline|conditions|recorded_at)\b/g;

let files = [];
// The job's id is kept in the address, so that a reload or a bookmark finds it again.
let jobId = location.hash.match(/^#job=([\w-]+)$/)?.[1];
let cancel = () => {};

class Refusal extends Error {
  constructor(status, problem) {
    const detail = status === 401 ? "The API key is missing or unknown." : problem?.detail;
    super(detail ?? `The service answered with status ${status}.`);
    this.status = status;
  }
}

function authorization() {
  return given("key") ? { Authorization: `Bearer ${given("key")}` } : {};
}

// Items between commas or, for names that hold a comma or are numbers, a JSON list.
function columns(text) {
  if (text.startsWith("[")) return text;
  const items = text.split(",").map((item) => item.trim());
  return JSON.stringify(items.map((item) => (/^\d+$/.test(item) ? Number(item) : item)));
}

function range(name) {
  const ends = given(name).split(/[\s,]+/).map(Number);
  if (ends.length === 2 && ends.every(Number.isFinite)) return ends;
  throw new Error(`Give the ${name} as two numbers, such as 0.5, 20.`);
}

// "temperature=4.5, wind=anemometer": each a number or a column's name. A name alone is a column.
function conditions(text) {
  const pairs = text.split(",").map((item) => item.split("=").map((part) => part.trim()));
  const value = (part) => (part && Number.isFinite(Number(part)) ? Number(part) : part);
  if (pairs.some((pair) => pair.length > 2 || pair.includes("") || /^-?\d/.test(pair[0]))) {
    throw new Error("Give the conditions as name=number or name=column, with commas between.");
  }
  return JSON.stringify(Object.fromEntries(pairs.map(([name, to = name]) => [name, value(to)])));
}

function request() {
  const body = new FormData();
  for (const file of files) body.append("file", file);
  for (const name of ["sample_rate", "dataset", "time_axis", "labels", "baseline", "recorded_at"]) {
    if (given(name)) body.append(name, given(name));
  }
  if (given("columns")) body.append("columns", columns(given("columns")));
  if (given("conditions")) body.append("conditions", conditions(given("conditions")));
  if (given("window")) body.append("window", JSON.stringify(range("window")));
  const model = { method: given("method") };
  if (given("sources")) model.sources = Number(given("sources"));
  if (given("band")) model.band = range("band");
  body.append("model", JSON.stringify(model));
  return body;
}

// Gives the job, or null if the upload was cancelled. fetch cannot report an upload's progress.
function upload(body) {
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    let cancelled = false;
    cancel = () => call.abort();
    call.upload.onprogress = (event) => show("Uploading", event.loaded / event.total);
    call.upload.onload = () => {
      show("Reading the file");
      // A job may exist by now: wait for its id, or it would run on unseen.
      cancel = () => (cancelled = true);
    };
    call.onload = () => {
      if (call.status >= 300) return reject(new Refusal(call.status, call.response));
      resolve(cancelled ? cancelJob(call.response.id).then(() => null) : call.response);
    };
    call.onabort = () => resolve(null);
    call.onerror = () =>
      reject(new Error("The upload failed. Check the connection, and choose the file again."));
    call.open("POST", "separate");
    for (const header of Object.entries(authorization())) call.setRequestHeader(...header);
    call.responseType = "json";
    call.send(body);
  });
}

async function ask(path, method = "GET", headers = {}) {
  const answer = await fetch(path, { method, headers: { ...authorization(), ...headers } });
  if (!answer.ok) throw new Refusal(answer.status, await answer.json().catch(() => null));
  return answer;
}

const cancelJob = (id) => ask(`jobs/${id}/cancel`, "POST");

// Gives the job once it has ended. A job outlives a restart of the service, so keep asking.
async function follow() {
  cancel = () => cancelJob(jobId).catch(complain);
  show("Separating");
  for (;;) {
    try {
      const job = await (await ask(`jobs/${jobId}`, "GET", { Prefer: "wait=1" })).json();
      if (job.status === "queued") show("Waiting for a worker");
      else if (job.status === "running") show("Separating", job.progress);
      else return job;
    } catch (error) {
      if (error instanceof Refusal && !PASSING.includes(error.status)) throw error;
      show("The service is not answering. Trying again");
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  }
}

async function run() {
  if (fields.fields.disabled || !$("form").reportValidity()) return;
  if (!files.length && !jobId) return $("files").click();
  $("problem").hidden = $("done").hidden = true;
  for (const field of fields) field.classList.remove("asked");
  let failure;
  busy(true);
  try {
    if (files.length) {
      remember(null);
      remember((await upload(request()))?.id);
    }
    const job = jobId ? await follow() : { status: "cancelled" };
    if (job.status === "cancelled") throw new Error("Cancelled.");
    if (job.status === "failed") throw new Error(job.error.detail);
    await present(job);
  } catch (error) {
    failure = error;
  }
  busy(false);
  if (failure) complain(failure);
  else $("problem").hidden = true;
}

function remember(id) {
  jobId = id;
  history.replaceState(null, "", id ? `#job=${id}` : location.pathname);
}

function busy(working) {
  fields.fields.disabled = working;
  $("working").hidden = !working;
  show("Starting");
  if (working) $("working").scrollIntoView({ block: "nearest" });
}

function show(stage, fraction) {
  $("stage").textContent = fraction ? `${stage}: ${Math.floor(100 * fraction)}%` : `${stage}…`;
  if (fraction) $("progress").value = fraction;
  else $("progress").removeAttribute("value");
}

// Show why, and point to the fields that the service asks for.
function complain(error) {
  $("problem").textContent = error.message;
  $("problem").hidden = false;
  const named = error.status === 401 ? ["key"] : (error.message.match(ASKABLE) ?? []);
  const asked = named.map((name) => fields[name]);
  for (const field of asked) {
    field.classList.add("asked");
    if ($("more").contains(field)) $("more").open = true;
  }
  asked[0]?.focus();
  $("problem").scrollIntoView({ block: "nearest" });
}

async function present(job) {
  $("modes").hidden = !job.summary.sources.some((source) => source.kind === "mode");
  await display(`jobs/${jobId}/report`, true);
}

async function display(path, withDownloads = false) {
  const frame = $("report");
  const html = await (await ask(path)).text();
  $("problem").hidden = true;
  $("downloads").hidden = !withDownloads;
  await new Promise((loaded) => Object.assign(frame, { onload: loaded, srcdoc: html }));
  $("done").hidden = false;
  $("working").hidden = true;
  const { body } = frame.contentDocument;
  // A link from the fleet to one structure could not carry the key either.
  for (const link of body.querySelectorAll("a[href^='baselines/']")) {
    link.onclick = (event) => {
      event.preventDefault();
      display(link.getAttribute("href")).catch(complain);
    };
  }
  const fit = () => (frame.style.height = `${Math.ceil(body.getBoundingClientRect().height)}px`);
  new ResizeObserver(fit).observe(body);
  fit();
  $("done").scrollIntoView();
}

// A plain link could not carry the key.
async function download(button) {
  button.disabled = true;
  try {
    const blob = await (await ask(`jobs/${jobId}/${button.dataset.path}`)).blob();
    const link = document.createElement("a");
    link.href = URL.createObjectURL(blob);
    link.download = `unbraid-${jobId.slice(0, 8)}-${button.dataset.name}`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  } catch (error) {
    complain(error);
  }
  button.disabled = false;
}

function choose(chosen) {
  if (!chosen.length || fields.fields.disabled) return;
  files = [...chosen];
  $("files").value = ""; // so that the same file, saved again, can be chosen again
  const names = files.slice(0, 4).map((file) => file.name).join(", ");
  $("chosen").textContent = files.length > 4 ? `${names} and ${files.length - 4} more` : names;
  run();
}

// The whole window takes a drop: a near miss would otherwise open the file in the browser.
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") choose(event.dataTransfer.files);
  });
}
$("files").onchange = (event) => choose(event.target.files);
$("fleet").onclick = () => display("baselines?format=html").catch(complain);
fields.baseline.onfocus = async () => {
  // Only a convenience: without the list, a name can still be typed.
  const answer = await ask("baselines").catch(() => null);
  const fleet = answer ? (await answer.json()).baselines : [];
  $("names").replaceChildren(...fleet.map(({ name }) => new Option(name, name)));
};
$("cancel").onclick = () => cancel();
$("form").onsubmit = (event) => {
  event.preventDefault();
  run();
};
for (const button of document.querySelectorAll("[data-path]")) {
  button.onclick = () => download(button);
}
addEventListener("hashchange", () => location.reload());
if (jobId) run();
