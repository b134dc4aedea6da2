// What the console calls the API's fields, in its forms and in the service's messages.

const LABELS = {
  time_axis: "Time axis",
  channels: "Channel names",
  every: "Fit every",
  setups: "Several files are",
  from_job: "Model of job",
  webhook_url: "Webhook",
  expected_every: "A record every",
  false_alarm_rate: "False alarms",
};
// These are also plain words, so they count as fields only where a message uses them as one.
const WORDS =
  "columns|dataset|window|band|labels|baseline|conditions|channels|sources|prior|method|" +
  "frequencies|every|setups|geometry|keep|seed|deadline|metadata|persistence|from|to";
const JOINED =
  "sample_rate|time_axis|recorded_at|missing_values|reference_modes|from_job|webhook_url|" +
  "adversary_weight|expected_every|false_alarm_rate";
const NAMED = new RegExp(
  [
    String.raw`(?<!\w)'[^']*'`, // a name from the user's file, which stays as it is
    String.raw`\b(?:model\.)?(${JOINED})\b`,
    String.raw`\bmodel\.(\w+)`,
    String.raw`(?<=^|\. )(${WORDS})\b`, // a sentence starts in lower case only with a field
    String.raw`(?<=\b[Ss]et |\b(?:it|them) in |\b(?:some|Pick) with |[Ll]eave out )(${WORDS})\b`,
    String.raw`\b(setups)\b`,
    String.raw`[?&](\w+)=NAME(?: for each)?(?:, or &\w+=)?`,
  ].join("|"),
  "g",
);

export const label = (name) =>
  LABELS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

const fieldOf = (groups) => groups.slice(0, 6).find(Boolean);

export const reworded = (message) =>
  message.replace(NAMED, (text, ...groups) =>
    fieldOf(groups) ? `“${label(fieldOf(groups))}”` : text,
  );

export const fieldsNamedIn = (message) =>
  [...message.matchAll(NAMED)].map((match) => fieldOf(match.slice(1))).filter(Boolean);
