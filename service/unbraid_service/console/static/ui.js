// Preact, and the pieces that every view uses.
import { h } from "preact";
import { useEffect, useRef, useState } from "./vendor/preact/hooks.js";
import htm from "./vendor/htm/htm.js";
import { label, reworded } from "./labels.js";

export * from "./vendor/preact/hooks.js";
export const html = htm.bind(h);

const RETRY_SECONDS = 3;

export const go = (link) => (location.hash = link);
export const moment = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const toggled = (items, item) =>
  items.includes(item) ? items.filter((each) => each !== item) : [...items, item];

export function useTitle(title) {
  useEffect(() => void (document.title = `${title} · Unbraid`), [title]);
}

export function useEvent(target, type, listener) {
  const latest = useRef();
  latest.current = listener;
  useEffect(() => {
    const listen = (event) => latest.current(event);
    target.addEventListener(type, listen);
    return () => target.removeEventListener(type, listen);
  }, []);
}

// Calls `load` when `keys` change, again after a passing fault, and again after `pause(data)`
// seconds unless that is null. The last data stay until there are new ones.
export function useLoaded(load, keys, pause = () => null) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer;
    let wanted = true;
    async function run() {
      let seconds;
      try {
        const data = await load();
        if (wanted) setState({ data });
        seconds = pause(data);
      } catch (error) {
        if (wanted) setState(({ data }) => ({ error, data: error.passing ? data : undefined }));
        seconds = error.passing ? RETRY_SECONDS : null;
      }
      if (wanted && seconds !== null) timer = setTimeout(run, 1000 * seconds);
    }
    run();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [...keys, round]);
  return { ...state, reload: () => setRound((last) => last + 1) };
}

export const Problem = ({ error, children }) =>
  error &&
  html`<div class="notice problem on-screen"
    role="alert">${reworded(error.message)} ${children}</div>`;

// What to show above or in place of what `useLoaded` gives. `children` are a way on.
export function Loading({ of: { data, error }, children }) {
  if (!error) return data === undefined && html`<p class="note">Loading…</p>`;
  const retrying = `Trying again${data ? "; what you see may be out of date" : ""}.`;
  return html`<${Problem} error=${error}>${error.passing ? retrying : children}<//>`;
}

// An input, or with `options` as {value: text} a list to choose from.
export function Field({ name, text = label(name), unit, options, ...rest }) {
  const control = options
    ? html`<select name=${name} ...${rest}>
        ${Object.entries(options).map(
          ([value, shown]) => html`<option
          value=${value}>${shown}</option>`,
        )}
      </select>`
    : html`<input name=${name} autocomplete="off" ...${rest} />`;
  return html`<label class="field"><span>${text}${unit && ` (${unit})`}</span>${control}</label>`;
}

export const Headings = ({ of }) =>
  html`<thead><tr>${of.map(
    (text) => html`<th scope="col"
    class="words">${text}</th>`,
  )}</tr></thead>`;

export const Tick = ({ children, ...rest }) =>
  html`<label class="tick"><input type="checkbox" ...${rest} /><span>${children}</span></label>`;

// A form that calls `act` with its FormData, and shows why that failed. `sure` is asked first.
export function Action({ act, button, sure, plain, children }) {
  const [{ busy, error }, setState] = useState({});
  async function submit(event) {
    event.preventDefault();
    if (sure && !confirm(sure)) return;
    const given = new FormData(event.target);
    setState({ busy: true });
    setState(
      await act(given).then(
        () => ({}),
        (error) => ({ error }),
      ),
    );
  }
  return html`<form class="action on-screen" onSubmit=${submit}>
    ${children}
    <button class=${plain ? "" : "primary"} disabled=${busy}>${button}</button>
    <${Problem} error=${error} />
  </form>`;
}
