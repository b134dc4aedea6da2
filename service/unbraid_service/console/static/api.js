// Calls to the service. Addresses are relative, so that they also work behind a proxy's prefix.

const UNREACHABLE = "The service cannot be reached. Check your connection.";
const PASSING = [0, 429, 502, 503, 504];

export class Refusal extends Error {
  // `status` is 0 where no answer came.
  constructor(status, problem) {
    const fallback = status ? `The service answered with status ${status}.` : UNREACHABLE;
    super(problem?.detail ?? fallback);
    this.status = status;
    this.passing = PASSING.includes(status);
  }
}

function refusal(status, problem) {
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  return new Refusal(status, problem);
}

// Gives the answer's JSON, or else its text. A `body` is a form, or JSON as an object or a file.
export async function ask(path, { method = "GET", body, headers = {} } = {}) {
  if (body && !(body instanceof FormData)) {
    headers = { "Content-Type": "application/json", ...headers };
    body = body instanceof File ? body : JSON.stringify(body);
  }
  let answer, content;
  try {
    answer = await fetch(path, { method, body, headers });
    const json = answer.status !== 204 && answer.headers.get("content-type")?.includes("json");
    content = await (json ? answer.json() : answer.text());
  } catch {
    throw new Refusal(0);
  }
  if (!answer.ok) throw refusal(answer.status, content);
  return content;
}

// Posts a form, with the progress that fetch cannot report. `signal` stops only the sending:
// after that a job may exist, and its id must not be lost.
export function upload(path, form, signal, onProgress) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    signal.onabort = () => call.abort();
    call.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    call.upload.onload = () => (signal.onabort = null);
    call.onload = () =>
      call.status < 300 ? resolve(call.response) : reject(refusal(call.status, call.response));
    call.onabort = () => reject(signal.reason);
    // A browser also refuses to send a file that was saved again after it was chosen.
    call.onerror = () =>
      reject(new Error(`${UNREACHABLE} If the file has changed, choose it again.`));
    call.open("POST", path);
    call.responseType = "json";
    call.send(form);
  });
}

// An address, with those parts of `query` that have a value.
export function address(path, query = {}) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return given ? `${path}?${given}` : path;
}

export const baselinePath = (name) => `baselines/${encodeURIComponent(name)}`;
export const structureLink = (name, query) =>
  address(`#/structures/${encodeURIComponent(name)}`, query);
