// Numbers and lists in words.

/** With the reader's own decimal mark: to a German, 1,145 is little more than one. */
const written = (value, style) => value.toLocaleString(undefined, { numberingSystem: "latn", ...style });

export const DECIMAL_MARK = written(0.5).includes(",") ? "," : ".";

export const fixed = (value, decimals) =>
  written(value, { minimumFractionDigits: decimals, maximumFractionDigits: decimals });

/** In full, and as one would type it. */
export const exact = (value) => String(value).replace(".", DECIMAL_MARK);

export function number(value, digits = 3) {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e12))
    return written(value, { notation: "scientific", maximumSignificantDigits: digits });
  return written(value, { maximumSignificantDigits: digits });
}

/** A formatter with enough decimals to tell apart the ends of a range, such as 1,000.01 and 1,000.04. */
export function numbersBetween(low, high) {
  const decimals = Math.max(0, Math.ceil(1.7 - Math.log10(high - low)));
  if (decimals > 7 || high - low >= 1e12) return (value) => number(value, 6);
  return (value) => fixed(value, decimals);
}

export const percent = (share) => `${number(100 * share)}%`;

/** Never rounds to a certainty that the model did not claim. */
export function probability(share) {
  if (share < 0.001) return `<${percent(0.001)}`;
  return share > 0.999 ? `>${percent(0.999)}` : `${fixed(100 * share, 1)}%`;
}

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);

/** The service gives its reasons as clauses. */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export const count = (many, one, several = `${one}s`) => `${number(many, 21)} ${many === 1 ? one : several}`;

export function listed(words) {
  const shown = words.length > 4 ? [...words.slice(0, 3), `${words.length - 3} others`] : words;
  return new Intl.ListFormat("en-GB").format(shown);
}

export const labels = (names) => listed(names.map((name) => `“${name}”`));

/** For a POSIX shell. */
export const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export const shellWord = (text) => (/^[\w./-]+$/.test(text) ? text : shellQuoted(text));
