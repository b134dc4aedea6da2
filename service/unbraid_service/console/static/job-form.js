// The form for a job's files and settings.
import { ask } from "./api.js";
import { NO_RATE } from "./draft.js";
import { fieldsNamedIn } from "./labels.js";
import { CAMPAIGN, JOB, MODEL, MONITORING, READING, chosenColumns } from "./request.js";
import { Field, Problem, Tick, html, toggled, useEffect, useLoaded, useRef } from "./ui.js";

const FORMATS =
  "CSV and other text tables, Excel, MATLAB, NumPy, HDF5, Parquet, TDMS, UFF, miniSEED or WAV.";
const AFRESH = "Another file starts with fresh settings.";
const { sample_rate, columns, ...OTHER_READING } = READING;

export const Progress = ({ stage, fraction, cancel }) =>
  html`<div class="progress on-screen">
    <p role="status">${fraction ? `${stage}: ${Math.floor(100 * fraction)}%` : `${stage}…`}</p>
    <progress key=${Boolean(fraction)} aria-label=${stage}
      value=${fraction || undefined}></progress>
    <button type="button" onClick=${cancel}>Cancel</button>
  </div>`;

// The fields of `model` that the chosen method takes, as GET /methods describes them.
function modelFields(catalogue, chosen) {
  const { methods = [], options: schema } = catalogue ?? {};
  const method = methods.find(({ name }) => name === chosen) ?? methods[0];
  const fields = { sources: MODEL.sources };
  for (const name of method?.options ?? []) {
    const { enum: choices, default: usual, description } = schema.properties[name];
    const options =
      choices && Object.fromEntries(choices.map((each) => [each === usual ? "" : each, each]));
    fields[name] = {
      title: description,
      placeholder: String(usual ?? ""),
      options,
      ...MODEL[name],
    };
  }
  const shown = ({ name, identifiable }) => (identifiable ? name : `${name} (not identifiable)`);
  const options = Object.fromEntries(
    methods.map((each, place) => [place ? each.name : "", shown(each)]),
  );
  return { ...fields, method: { options, title: method?.choose_when } };
}

// `form` is what useDraft gives.
export function JobForm({ form }) {
  const { draft, update, start, choose, error, stage } = form;
  const catalogue = useLoaded(() => ask("methods"), []).data;
  const fleet = useLoaded(() => ask("baselines"), []).data?.baselines ?? [];
  const asked = error ? fieldsNamedIn(error.message) : [];
  const element = useRef();

  // Go to the field that would settle a refusal, or else to the refusal.
  useEffect(() => {
    if (!error) return;
    const fields = asked.map((name) => element.current.elements[name]).filter(Boolean);
    for (const field of fields) field.closest("details")?.setAttribute("open", "");
    element.current.querySelector("[role=alert]").scrollIntoView({ block: "nearest" });
    fields[0]?.focus();
  }, [error]);

  function change(part, name, { value, files }) {
    if (files) return update({ attached: { ...draft.attached, [name]: [...files] } });
    // Another method takes other fields, and another dataset has other columns.
    const kept = name === "method" ? { sources: draft.model.sources ?? "" } : draft[part];
    const ticked = ["columns", "dataset", "time_axis"].includes(name) ? null : draft.ticked;
    update({ [part]: { ...kept, [name]: value }, ticked });
  }

  const fields = (part, group) =>
    Object.entries(group).map(([name, { parse, ...properties }]) => {
      const held = draft.attached[name]?.map((file) => file.name).join(", ");
      const value =
        properties.type === "file" ? { unit: held } : { value: draft[part][name] ?? "" };
      return html`<${Field} key=${name} name=${name} aria-invalid=${asked.includes(name)}
        onInput=${(event) => change(part, name, event.target)} ...${value} ...${properties} />`;
    });

  const { method, sources, ...otherModel } = modelFields(catalogue, draft.model.method);
  const { setups, ...attached } = CAMPAIGN;
  const several = draft.files.length > 1;
  const compared = Boolean(form.preset.baseline);
  const groups = {
    "Reading the file": fields("values", OTHER_READING),
    Model: fields("model", otherModel),
    Monitoring: compared ? [] : fields("values", MONITORING),
    "Test campaign": fields("values", several ? attached : CAMPAIGN),
    Job: fields("values", JOB),
  };

  function submit(event) {
    event.preventDefault();
    start();
  }
  function pick({ target }) {
    choose([...target.files]);
    target.value = ""; // so that the same file, saved again, can be chosen again
  }

  return html`<form ref=${element} class="on-screen" onSubmit=${submit}>
    <fieldset disabled=${Boolean(stage)}>
      <label id="drop">
        <input id="files" type="file" multiple onChange=${pick} />
        <strong>${chosenNames(draft.files)}</strong>
        <span class="note">${draft.files.length ? AFRESH : FORMATS}</span>
      </label>
      <${Problem} error=${error}>
        ${
          error?.message === NO_RATE &&
          html`<button type="button" onClick=${() => start({ rateless: true })}>
            It has none: count in samples
          </button>`
        }
      <//>
      <div class="fields">
        ${several && fields("values", { setups })} ${fields("values", { sample_rate, columns })}
        ${fields("model", { sources, method })} ${compared && fields("values", MONITORING)}
      </div>
      <${Columns} draft=${draft} update=${update} />
      <details>
        <summary>More options</summary>
        ${Object.entries(groups).map(
          ([title, group]) =>
            group.length > 0 && html`<h3>${title}</h3><div class="fields">${group}</div>`,
        )}
        <datalist id="baselines">${fleet.map(
          ({ name }) => html`<option
          value=${name} />`,
        )}</datalist>
      </details>
      <button class="primary">Separate</button>
    </fieldset>
    ${stage && html`<${Progress} ...${form} />`}
  </form>`;
}

function chosenNames(files) {
  const first = files
    .slice(0, 4)
    .map((file) => file.name)
    .join(", ");
  return files.length > 4
    ? `${first} and ${files.length - 4} more`
    : first || "Drop a file here, or choose one";
}

function Columns({ draft, update }) {
  if (draft.columns.length < 2) return null;
  const keys = (columns) => columns.map(({ key }) => key);
  const ticked = chosenColumns(draft) ?? keys(draft.columns.filter(({ usual }) => usual));
  const tick = (chosen) =>
    update({
      ticked: keys(draft.columns).filter((key) => chosen.includes(key)),
      values: { ...draft.values, columns: "" },
    });
  return html`<div class="ticks" role="group" aria-label="Channels to use">
    ${draft.columns.map(
      ({ key, name }) =>
        html`<${Tick} checked=${ticked.includes(key)}
          onChange=${() => tick(toggled(ticked, key))}>${name}<//>`,
    )}
    ${
      draft.columns.length > 6 &&
      html`<button type="button" onClick=${() => tick(ticked.length ? [] : keys(draft.columns))}>
      ${ticked.length ? "Untick all" : "Tick all"}
    </button>`
    }
  </div>`;
}
