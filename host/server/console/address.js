// The part of the address after `#`.

/** @param {Record<string, string>} query */
export function queryText(query) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return given.size ? `?${given}` : "";
}

/**
 * @param {string} page
 * @param {string} [argument]
 * @param {Record<string, string>} [query]
 */
export const href = (page, argument = "", query = {}) =>
  `#/${page}${argument && `/${encodeURIComponent(argument)}`}${queryText(query)}`;

/**
 * Keeps a page's state in its address, without a new visit.
 * @param {Record<string, string>} query
 */
export function remember(query) {
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + queryText(query));
}

export function current() {
  const [, page, argument, query] = /^#?\/?([^/?]*)\/?([^?]*)(.*)$/s.exec(location.hash) ?? [];
  // Unlike `decodeURIComponent`, this takes a stray `%` as it is.
  const decoded = new URLSearchParams(`a=${argument.replace(/[+&]/g, encodeURIComponent)}`).get("a") ?? "";
  return { page, argument: decoded, query: new URLSearchParams(query) };
}
