// Finding a label from what is typed, whatever its case, accents and separators.

export const words = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .split(/[\s_./-]+/)
    .filter(Boolean);

/** From 0, for the very label, to 5, for one that only holds each typed word somewhere. -1 for no match. */
function rank(label, typed) {
  const [own, asked] = [words(label), words(typed)];
  return [
    label === typed,
    label.toLowerCase() === typed.toLowerCase(),
    own.join(" ") === asked.join(" "),
    own.join("") === asked.join(""),
    asked.length && own.join(" ").startsWith(asked.join(" ")),
    asked.length && asked.every((word) => own.join("").includes(word)),
  ].findIndex(Boolean);
}

export const isNameOf = (label, typed) => [0, 1, 2, 3].includes(rank(label, typed));

/** The best first. Labels that match equally well keep their order. */
export const matches = (labels, typed) => ranked(labels, (label) => rank(label, typed));

/** The labels that are, or hold a word that is, a slip or two away. */
export function nearMatches(labels, typed) {
  const asked = words(typed).join("");
  const most = asked.length < 4 ? 0 : asked.length < 8 ? 1 : 2;
  return ranked(labels, (label) => {
    const own = words(label);
    const slips = Math.min(distance(own.join(""), asked), ...own.map((word) => distance(word, asked) + 0.5));
    return slips < most + 1 ? slips : -1;
  });
}

const ranked = (labels, score) =>
  labels
    .map((label) => [label, score(label)])
    .filter(([, rank]) => rank >= 0)
    .sort((a, b) => a[1] - b[1])
    .map(([label]) => label);

/** Damerau-Levenshtein: letters added, dropped, changed or swapped. */
function distance(a, b) {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= a.length; i++) {
    const row = (rows[i] = [i]);
    for (let j = 1; j <= b.length; j++) {
      row[j] = Math.min(rows[i - 1][j] + 1, row[j - 1] + 1, rows[i - 1][j - 1] + (a[i - 1] !== b[j - 1]));
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) row[j] = Math.min(row[j], rows[i - 2][j - 2] + 1);
    }
  }
  return rows[a.length][b.length];
}
