// The forms that change a structure. Each calls `done` with sentences that say what came of it.
import { address, ask } from "./api.js";
import { ObservationFields, sendFile } from "./fleet.js";
import { reworded } from "./labels.js";
import { Action, Field, Tick, counted, go, html } from "./ui.js";

export const ACTIONS = {
  "Mark as seen": Acknowledge,
  "Adopt as healthy": Adopt,
  "Add records": AddRecords,
  Settings,
  "Export or delete": Remove,
};

function Acknowledge({ path, done }) {
  const act = (given) =>
    ask(`${path}/acknowledge`, { method: "POST", body: { note: given.get("note") } }).then(() =>
      done(),
    );
  return html`<${Action} act=${act} button="Save the note">
    <p>This tells others that someone has looked. The state and the bands stay as they are.</p>
    <div class="fields wide"><${Field} name="note"
      placeholder="such as: inspection booked for Monday" /></div>
  <//>`;
}

// Text, because a date picker would cut a record's time short and so miss it.
const StretchFields = ({ from, to }) => html`<div class="fields wide">
  <${Field} name="from" unit="UTC" defaultValue=${from} placeholder="2025-03-01" required />
  <${Field} name="to" unit="UTC" defaultValue=${to} placeholder="2025-03-31" required />
</div>`;

function bandChange({ mode_id, before, after }) {
  const width = ({ low, high }) => `±${((100 * (high - low)) / (high + low)).toPrecision(2)}%`;
  const centre = ({ low, high }) => ((low + high) / 2).toPrecision(5);
  const band = (ends) => `${centre(ends)} ${width(ends)}`;
  return before
    ? `The band of ${mode_id} went from ${band(before)} to ${band(after)}.`
    : `${mode_id} is new, at ${band(after)}.`;
}

function Adopt({ path, from, to, done }) {
  const alarm = document.querySelector("#alarms [data-from]")?.dataset;
  async function act(given) {
    const body = { from: given.get("from"), to: given.get("to"), replace: given.has("replace") };
    const { bands, notices } = await ask(`${path}/healthy`, { method: "POST", body });
    done("Adopted.", ...notices.map(({ message }) => reworded(message)), ...bands.map(bandChange));
  }
  return html`<${Action} act=${act} button="Adopt these records">
    <p>These records join the healthy ones, and their alarms are cleared. Do this only if you know
      that the structure was sound.</p>
    <${StretchFields} ...${from || to ? { from, to } : { ...alarm }} />
    <p><${Tick} name="replace">Forget the earlier healthy records, as after a repair<//></p>
  <//>`;
}

function AddRecords({ baseline: { name }, path, done }) {
  async function act(given) {
    const { history } = await sendFile(`${path}/observations`, "POST", given);
    const changed = history.filter(({ verdict }) => verdict === "changed");
    done(`Compared ${counted(history.length, "record")}, of which ${changed.length} had changed.`);
  }
  return html`<${Action} act=${act} button="Compare these frequencies">
    <p><a href=${address("#/", { baseline: name })}>Compare a record</a> of signals, or send
      frequencies from another tool.</p>
    <div class="fields wide"><${ObservationFields} text="A table of frequencies" /></div>
  <//>`;
}

function Settings({ baseline, path, done }) {
  const ids = (modes) => modes.map(({ mode_id }) => mode_id);
  const [followed, dropped] = [ids(baseline.modes), ids(baseline.dropped)];
  async function act(given) {
    const ticked = given.getAll("mode");
    const body = {
      false_alarm_rate: given.get("false_alarm_rate") / 100,
      persistence: Number(given.get("persistence")),
      expected_every: 60 * given.get("expected_every") || null,
      webhook_url: given.get("webhook_url") || null,
    };
    const changes = {
      drop: followed.filter((id) => !ticked.includes(id)),
      follow: dropped.filter((id) => ticked.includes(id)),
    };
    for (const [name, modes] of Object.entries(changes)) if (modes.length) body[name] = modes;
    await ask(path, { method: "PUT", body });
    done("The settings are saved.");
  }
  const number = { type: "number", step: "any", min: 0 };
  return html`<${Action} act=${act} button="Save the settings">
    <div class="fields">
      <${Field} name="false_alarm_rate" unit="%" ...${number} max="50" required
        defaultValue=${Number((100 * baseline.false_alarm_rate).toPrecision(9))} />
      <${Field} name="persistence" unit="records" type="number" min="1" required
        defaultValue=${baseline.persistence} />
      <${Field} name="expected_every" unit="min" ...${number} placeholder="as so far"
        defaultValue=${baseline.expected_every / 60 || ""} />
      <${Field} name="webhook_url" type="url" placeholder="https://…"
        defaultValue=${baseline.webhook_url ?? ""} />
    </div>
    <h3>Modes to follow</h3>
    <div class="ticks">
      ${[...baseline.modes, ...baseline.dropped].map(
        ({ mode_id, frequency }) => html`<${Tick} name="mode" value=${mode_id}
          defaultChecked=${followed.includes(mode_id)}>
          ${mode_id} at ${frequency.toPrecision(4)} ${baseline.unit}
        <//>`,
      )}
    </div>
    <p class="note">A mode that is dropped keeps its history. You can also${" "}
      <a href=${address("#/baselines/new", { name: baseline.name })}>choose other healthy records</a>.</p>
  <//>`;
}

function Remove({ baseline: { name }, path, from, to, done }) {
  const forget = (given) =>
    ask(address(`${path}/history`, Object.fromEntries(given)), { method: "DELETE" }).then(() =>
      done("Those records are forgotten."),
    );
  return html`<p><a href="${path}?history=true" download="${name}.json">Export the baseline with
    its history</a>, as a backup or for another service.</p>
    <${Action} act=${forget} button="Forget these records" plain
      sure="Forget these records for good?">
      <${StretchFields} from=${from} to=${to} />
    <//>
    <${Action} act=${() => ask(path, { method: "DELETE" }).then(() => go("#/fleet"))}
      button="Delete the structure" plain
      sure="Delete ${name}, with its baseline and all its history?" />`;
}
