// The service's routes. A request is {path, body}; a file body also has a `name`.

let key = "";

export function useKey(text) {
  key = text;
}

export class Refusal extends Error {
  constructor(message, status, field) {
    super(message);
    Object.assign(this, { status, field });
  }
}

async function call(path, init = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...init, headers }).catch(() => {
    throw new Refusal("The service did not answer. Is it still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  if (!Array.isArray(detail)) {
    throw new Refusal(detail ?? `The service answered ${response.status} ${response.statusText}`, response.status);
  }
  const field = detail[0].loc.at(-1);
  throw new Refusal(`${field}: ${detail[0].msg}`, response.status, field);
}

export const listModels = async () => (await call("models")).models;

export const send = ({ path, body }) => call(path, { method: "POST", body });

/** `input` is a File, which goes as it is, or one of a JSON request's inputs. */
export function predictRequest(model, input, options) {
  if (input instanceof File) {
    return { path: `predict/${encodeURIComponent(model.name)}?${new URLSearchParams(options)}`, body: input };
  }
  return { path: "predict", body: JSON.stringify({ model: model.name, ...options, inputs: [input] }) };
}

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** For a POSIX shell. The key stays out of it, since commands get pasted into chats and tickets. */
export function asCurl({ path, body }) {
  const lines = [`curl ${quote(new URL(path, document.baseURI).href)}`];
  if (key) lines.push('-H "Authorization: Bearer $CAVEAT_API_KEY"');
  if (body instanceof File) {
    lines.push(`--data-binary ${quote(`@${body.name}`)}`);
  } else {
    // An example image can be longer than a shell allows one argument to be.
    const data = body.length < 4000 ? `-d ${quote(body)}` : `--data-binary @- <<'JSON'\n${body}\nJSON`;
    lines.push("-H 'Content-Type: application/json'", data);
  }
  return lines.join(" \\\n  ");
}
