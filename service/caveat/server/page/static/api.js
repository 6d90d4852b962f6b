// The service's routes. A request is {path, body}, and its body is JSON text or a File.

const USUAL_SECONDS = 30;

let key = "";

export function useKey(text) {
  key = text;
}

export const hasKey = () => key !== "";

/** Why there is no answer. Where one value is at fault, `feature` or `option` names it, and `problem` says how. */
export class Refusal extends Error {
  constructor(message, { status, kind, feature, option, problem } = {}) {
    super(message);
    Object.assign(this, { status, kind, feature, option, problem });
  }

  /** Whether the same request may well be answered later. */
  get passing() {
    return !this.problem && ![400, 401, 403, 413, 415, 422].includes(this.status);
  }
}

function refusal({ status, statusText }, detail) {
  if (typeof detail === "string") return new Refusal(detail, { status });
  if (!detail?.[0]?.loc) return new Refusal(`The service answered ${status} ${statusText}`, { status });
  const [{ type: kind, loc, msg: problem }] = detail;
  const name = loc.findLast((part) => typeof part === "string");
  const culprit = loc[1] === "inputs" ? { feature: loc[3] } : { option: loc[1] };
  return new Refusal(`${name}: ${problem}`, { status, kind, problem, ...culprit });
}

async function call(path, init, signal = new AbortController().signal, seconds = USUAL_SECONDS) {
  const headers = { ...init.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const deadline = AbortSignal.timeout(1000 * seconds);
  let response, content;
  try {
    response = await fetch(path, { ...init, headers, signal: AbortSignal.any([signal, deadline]) });
    content = await response.json();
  } catch {
    if (deadline.aborted) throw new Refusal(`The service did not answer within ${seconds} seconds.`);
    if (!response) throw new Refusal("The service did not answer. Is it still running?");
    if (response.ok) throw new Refusal("The service's answer was cut short, or was not JSON.");
  }
  signal.throwIfAborted();
  if (!response.ok) throw refusal(response, content?.detail);
  return content;
}

export const get = (path, signal) => call(path, {}, signal);

export const post = (path, body, init) => call(path, { method: "POST", body: JSON.stringify(body), ...init });

/** A request whose reply is lost is sent once more, and takes effect once. */
export async function postOnce(path, body) {
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  try {
    return await post(path, body, { headers });
  } catch (error) {
    if (error.status < 500) throw error;
    return post(path, body, { headers });
  }
}

export const listModels = async (signal) => (await get("models", signal)).models;

/** As a trial, which no record keeps. Waits well past the service's own deadline, whose refusal says more. */
export const send = ({ path, body }, limits, signal) =>
  call(path, { method: "POST", body, headers: { "Caveat-Trial": "true" } }, signal, 2 * limits.timeout_seconds);

/** `input` is a File, which goes as it is, or one of a JSON request's inputs. */
export function predictRequest(model, input, options) {
  if (input instanceof File) {
    const asText = ([name, value]) => [name, typeof value === "object" ? JSON.stringify(value) : value];
    const query = new URLSearchParams(Object.entries(options).map(asText));
    return { path: `predict/${encodeURIComponent(model.name)}?${query}`, body: input };
  }
  return { path: "predict", body: JSON.stringify({ model: model.name, ...options, inputs: [input] }) };
}
