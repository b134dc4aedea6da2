// The fields of a job, and how what is typed in them becomes a request.

function numbers(text, name, count) {
  const values = text
    .split(/[\s,;]+/)
    .filter(Boolean)
    .map(Number);
  if (values.every(Number.isFinite) && (!count || values.length === count)) return values;
  const wanted = { 1: "one number, such as 0.5", 2: "two numbers, such as 0.5, 20" };
  throw new Error(`${name}: Give ${wanted[count] ?? "numbers with commas between"}.`);
}

const number = (text, name) => numbers(text, name, 1)[0];
const pair = (text, name) => numbers(text, name, 2);
export const names = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

function jsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

// "temperature=4.5, wind=anemometer": each a number or a column's name. A name alone is a column.
function conditions(text) {
  const pairs = names(text).map((item) => item.split("=").map((part) => part.trim()));
  if (pairs.some((parts) => parts.length > 2 || parts.includes("") || /^-?\d/.test(parts[0]))) {
    throw new Error("conditions: Give name=number or name=column, with commas between.");
  }
  const value = (part) => (Number.isFinite(Number(part)) ? Number(part) : part);
  return Object.fromEntries(pairs.map(([name, to = name]) => [name, value(to)]));
}

// `parse` turns the text into the request's value, and the rest are the input's own properties.
export const READING = {
  sample_rate: { unit: "Hz", placeholder: "from the file", inputmode: "decimal", parse: number },
  columns: { placeholder: "all, or names" },
  window: { unit: "s", placeholder: "start, end", parse: pair },
  dataset: { placeholder: "array or sheet" },
  time_axis: { options: { "": "the longer", 0: "0: down the rows", 1: "1: along each row" } },
  missing_values: { placeholder: "such as -9999", parse: numbers },
  channels: { placeholder: "in place of the file’s", parse: names },
  labels: { placeholder: "a column’s name" },
};
export const MONITORING = {
  baseline: { placeholder: "to compare with", list: "baselines" },
  conditions: { placeholder: "temperature=4.5", parse: conditions },
  recorded_at: { unit: "UTC", type: "datetime-local", step: 1 },
  every: { unit: "s", placeholder: "once", inputmode: "decimal", parse: number },
};
export const CAMPAIGN = {
  setups: {
    options: {
      "": "ask me",
      channels: "channels of one record",
      setups: "set-ups of a roving test",
      records: "records of their own",
    },
  },
  geometry: {
    type: "file",
    multiple: true,
    title: "JSON, UFF, or pyOMA2’s tables as Excel or CSV",
  },
  reference_modes: { type: "file", title: "JSON, CSV or UFF 55" },
};
export const JOB = {
  keep: { options: { "": "all", summary: "only the summary" } },
  deadline: { unit: "s", inputmode: "decimal", parse: number },
  webhook_url: { type: "url", placeholder: "https://…" },
  metadata: { placeholder: '{"bridge": 12}' },
};
// The fields of `model` come from GET /methods. These need more than their schema says.
export const MODEL = {
  sources: { placeholder: "auto", inputmode: "numeric" },
  band: { unit: "Hz", placeholder: "low, high", parse: pair },
  frequencies: { unit: "Hz", placeholder: "search for them", parse: numbers },
  from_job: { placeholder: "its id", parse: String },
};

// The columns to send, or null for those that the service would take. What is typed is a name,
// also when it is a number, unless the file's columns have none.
export function chosenColumns({ values, ticked, columns }) {
  if (ticked) return ticked;
  const typed = names(values.columns ?? "");
  if (!typed.length || /^all$/i.test(typed.join())) return null;
  const find = (name) =>
    columns.find((each) => each.name === name) ?? columns.find((each) => String(each.key) === name);
  return typed.map((name) => find(name)?.key ?? name);
}

// The form for /separate, and for the preview of how its files would be read.
export function form(draft, files) {
  const body = new FormData();
  const { setups, columns, ...plain } = draft.values;
  const fields = { ...READING, ...MONITORING, ...JOB };
  const given = (values) =>
    Object.entries(values)
      .map(([name, text]) => [name, text.trim()])
      .filter(([, text]) => text);
  for (const file of files) body.append("file", file);
  for (const [name, text] of given(plain)) {
    const { parse } = fields[name];
    body.append(name, parse ? JSON.stringify(parse(text, name)) : text);
  }
  const model = given(draft.model).map(([name, text]) => [
    name,
    (MODEL[name]?.parse ?? jsonOrText)(text, name),
  ]);
  body.append("model", JSON.stringify(Object.fromEntries(model)));
  const chosen = chosenColumns(draft);
  if (chosen?.length === 0) throw new Error("columns: Tick one at least.");
  if (chosen) body.append("columns", JSON.stringify(chosen));
  if (setups === "setups") body.append("setups", "true");
  for (const [name, attached] of Object.entries(draft.attached)) {
    for (const file of attached) body.append(name, file);
  }
  return body;
}

// What a job itself tells of how it was sent, as the text of its fields.
export function settingsOf(job) {
  const text = (value) =>
    Array.isArray(value)
      ? value.join(", ")
      : typeof value === "string"
        ? value
        : JSON.stringify(value);
  const file = (value, name) => [new File([JSON.stringify(value)], `${name}.json`)];
  const each = (values, convert) =>
    Object.fromEntries(
      Object.entries(values)
        .filter(([, value]) => value != null)
        .map(([name, value]) => [name, convert(value, name)]),
    );
  const { every, geometry, reference_modes } = job;
  const { dataset, window } = job.summary?.diagnostics ?? {};
  return {
    model: each(job.model, text),
    values: each({ dataset, window, every, setups: job.setups ? "setups" : null }, text),
    attached: each({ geometry, reference_modes }, file),
  };
}
