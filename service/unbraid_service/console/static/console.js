// Signing in, the menu, and which view each address shows.
import { createPortal, render } from "preact";
import { ask } from "./api.js";
import { handOver } from "./draft.js";
import { Fleet, NewBaseline } from "./fleet.js";
import { Job, NewJob } from "./job.js";
import { Jobs } from "./jobs.js";
import { Structure } from "./structure.js";
import {
  Action,
  Field,
  Loading,
  go,
  html,
  useEffect,
  useEvent,
  useLoaded,
  useState,
  useTitle,
} from "./ui.js";
import { Webhooks } from "./webhooks.js";

const MENU = { "#/": "New job", "#/jobs": "Jobs", "#/fleet": "Fleet", "#/webhooks": "Webhooks" };
// Each address, its view, and its place in the menu. A view gets the name in its address.
const ROUTES = [
  [/^\/?$/, NewJob, "#/"],
  [/^\/jobs$/, Jobs, "#/jobs"],
  [/^(?:\/jobs\/|job=)([\w-]+)$/, Job, "#/jobs"],
  [/^\/fleet$/, Fleet, "#/fleet"],
  [/^\/baselines\/new$/, NewBaseline, "#/fleet"],
  [/^\/structures\/([^/]+)$/, Structure, "#/fleet"],
  [/^\/webhooks$/, Webhooks, "#/webhooks"],
  [/^\/open$/, Open],
  [/^/, Unknown],
];
// All tabs share the cookie, so none may go on showing the last owner's data.
const tabs = new BroadcastChannel("session");

function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const [pattern, View, place] = ROUTES.find(([pattern]) => pattern.test(path));
  // Unlike decodeURIComponent, this does not throw on a mistyped escape.
  const escaped = (path.match(pattern)[1] ?? "").replace(/[+&]/g, encodeURIComponent);
  const name = new URLSearchParams(`name=${escaped}`).get("name");
  return { path, View, place, name, query: Object.fromEntries(new URLSearchParams(query)) };
}

function startAfresh() {
  sessionStorage.clear();
  location.reload();
}

function Console() {
  const [{ path, View, place, name, query }, setRoute] = useState(route);
  const [refused, setRefused] = useState(false);
  const session = useLoaded(() => ask("session"), []);
  useEvent(window, "hashchange", () => setRoute(route()));
  useEvent(window, "unauthorized", () => setRefused(true));
  useEvent(tabs, "message", startAfresh);
  useEffect(() => void scrollTo(0, 0), [path]);

  if (refused) return html`<${SignIn} />`;
  if (!session.data) return html`<${Loading} of=${session} />`;
  const menu = html`<${Menu} place=${place} owner=${session.data.owner} />`;
  return html`
    ${createPortal(menu, document.getElementById("menu"))}
    <${View} key=${path} name=${name} query=${query} />
  `;
}

async function changeSession(method, headers) {
  await ask("session", { method, headers });
  tabs.postMessage("changed");
  startAfresh();
}

const Menu = ({ place, owner }) => html`
  ${Object.entries(MENU).map(
    ([link, text]) =>
      html`<a href=${link} aria-current=${link === place ? "page" : null}>${text}</a>`,
  )}
  ${
    owner &&
    html`<${Action} act=${() => changeSession("DELETE")} button="Sign out" plain>
    <span id="owner">${owner}</span>
  <//>`
  }
`;

function SignIn() {
  useTitle("Sign in");
  const signIn = (given) =>
    changeSession("POST", { Authorization: `Bearer ${given.get("key").trim()}` }).catch((error) => {
      throw error.status === 401 ? new Error("This service does not know that key.") : error;
    });
  return html`<h1>Sign in</h1>
    <p class="lead">This service needs a key. Whoever runs it can give you one.</p>
    <${Action} act=${signIn} button="Sign in">
      <div class="fields wide">
        <${Field} name="key" text="API key" type="password" pattern="[ -~]*"
          autocomplete="current-password" required autofocus />
      </div>
    <//>`;
}

// Where an address that needs a key leads, once its visitor has signed in.
function Open({ query }) {
  useEffect(() => location.replace(`./${query.path ?? ""}`), []);
  return html`<p class="lead">Opening ${query.path}</p>`;
}

function Unknown() {
  useTitle("Not found");
  return html`<h1>There is no page at this address</h1>
    <p>Go on to <a href="#/">a new job</a>, <a href="#/jobs">past jobs</a> or${" "}
      <a href="#/fleet">the fleet</a>.</p>`;
}

// The whole window takes a drop: the browser would otherwise open the file in the console's place.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    const ownTarget = event.target.matches?.(".field [type=file]");
    document.body.classList.toggle("dragging", type === "dragover" && !ownTarget);
    if (ownTarget) return;
    event.preventDefault();
    if (type === "drop" && !handOver([...event.dataTransfer.files])) go("#/");
  });
}
render(html`<${Console} />`, document.getElementById("view"));
