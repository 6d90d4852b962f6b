// The request as a command for a POSIX shell.

import { hasKey, predictRequest } from "../api.js";
import { byId, el } from "../dom.js";
import { shellQuoted as quote } from "../format.js";

/** The key stays out of it, since commands get pasted into chats and tickets. */
function asCurl({ path, body }) {
  const lines = [`curl ${quote(new URL(path, document.baseURI).href)}`];
  if (hasKey()) lines.push('-H "Authorization: Bearer $CAVEAT_API_KEY"');
  if (body instanceof File) {
    lines.push(`--data-binary ${quote(`@${body.name}`)}`);
  } else {
    // An image can be longer than a shell allows one argument to be.
    const data = body.length < 4000 ? `-d ${quote(body)}` : `--data-binary @- <<'JSON'\n${body}\nJSON`;
    lines.push("-H 'Content-Type: application/json'", data);
  }
  return lines.join(" \\\n  ");
}

export function hideCurl() {
  byId("request").hidden = true;
}

export function showCurl(model, { input, url }, options) {
  const notes = [];
  if (input instanceof File) {
    const save = el("a", { href: url, download: input.name }, "Save the image");
    notes.push(`It reads “${input.name}” from the folder in which you run it. `, save, " if it is in no file yet. ");
  }
  if (model.task === "depth") {
    options = { ...options, maps: false };
    notes.push("Take out ", el("code", {}, "maps"), " to get every pixel's values, and not only their range.");
  }
  byId("curl").value = asCurl(predictRequest(model, input, options));
  byId("curl-notes").replaceChildren(...notes);
  byId("copied").textContent = "";
  byId("request").hidden = false;
}

byId("copy").addEventListener("click", () => {
  // navigator.clipboard does not exist on plain HTTP, which is how a service on a private network is reached.
  byId("curl").select();
  byId("copied").textContent = document.execCommand("copy") ? "Copied." : "Selected: copy it with the keyboard.";
});
