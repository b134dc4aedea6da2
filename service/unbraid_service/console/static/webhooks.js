// Whether events are getting through, and the secret that signs them.
import { ask } from "./api.js";
import { Action, Headings, Loading, html, moment, useLoaded, useState, useTitle } from "./ui.js";

const COUNTS = {
  waiting: "waiting",
  delivered: "delivered",
  failed_attempts: "failed attempts",
  abandoned: "given up",
};

export function Webhooks() {
  useTitle("Webhooks");
  const loaded = useLoaded(
    () => ask("webhooks"),
    [],
    () => 15,
  );
  return html`<h1>Webhooks</h1>
    <${Loading} of=${loaded} />
    ${loaded.data && html`<${Deliveries} ...${loaded.data} /><${Secret} />`}`;
}

function Deliveries({ enabled, hosts, failures, ...counts }) {
  if (!enabled) {
    return html`<p class="lead">No event is sent until whoever runs this service lists its hosts
      in <code>UNBRAID_WEBHOOK_HOSTS</code>.</p>`;
  }
  const count = ([name, text]) => html`<dt>${text}</dt><dd>${counts[name]}</dd>`;
  const row = ({ type, url, at, error, retry_at }) => html`<tr>
    <th scope="row" class="words"><time>${moment(at)}</time></th>
    <td class="words"><span class="tag">${type}</span></td>
    <td class="sentence">${url}: ${error}</td>
    <td class="words" data-label="Next try">${retry_at ? moment(retry_at) : "given up"}</td>
  </tr>`;
  return html`<p class="lead">Events may go to ${hosts.join(", ")}. Give an address with a job, or
    in a structure’s settings.</p>
    <section><dl>${Object.entries(COUNTS).map(count)}</dl></section>
    ${
      failures.length > 0 &&
      html`<section>
      <h2>Latest failures</h2>
      <table class="rows">
        <${Headings} of=${["Time (UTC)", "Event", "Why", "Next try"]} />
        <tbody>${failures.map(row)}</tbody>
      </table>
    </section>`
    }`;
}

function Secret() {
  const [secret, setSecret] = useState();
  const fetched = (method) => () =>
    ask("webhooks/secret", { method }).then((answer) => setSecret(answer.secret));
  return html`<section class="on-screen">
    <h2>Signing secret</h2>
    ${secret && html`<p><code id="secret">${secret}</code></p>`}
    <div class="buttons">
      <${Action} act=${fetched("GET")} button="Show the secret" plain />
      <${Action} act=${fetched("POST")} button="Replace the secret" plain
        sure="Replace it? Your receivers will need the new one." />
    </div>
  </section>`;
}
