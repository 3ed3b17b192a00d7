// Requests to the daemon, with the admin token.

/** @import { Catalogue, Fault, Result } from "./types.js" */
import { queryText } from "./address.js";
import { parse } from "./json.js";

const TOKEN = "skillcell-token";

/** A request that the daemon refused, or that did not reach it. */
export class Refusal extends Error {
  /**
   * @param {number} status The HTTP status, or 0.
   * @param {Fault} fault
   */
  constructor(status, fault) {
    super(fault.message);
    this.status = status;
    this.fault = fault;
  }
}

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;

/** Reloading also drops everything that the pages have fetched. */
export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

/** @param {string} token */
export async function signIn(token) {
  // Only the admin may read this route.
  accept(await exchange("GET", "stats?minutes=1", undefined, token));
  sessionStorage.setItem(TOKEN, token);
}

/**
 * @param {string} method
 * @param {string} path Under `/v1/`.
 * @param {unknown} [body]
 * @returns {Promise<{status: number, json: any}>}
 */
async function exchange(method, path, body, token = sessionStorage.getItem(TOKEN)) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  let status = 0;
  try {
    const response = await fetch(`v1/${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
    });
    status = response.status;
    if (status === 401 && isSignedIn()) signOut();
    return { status, json: parse(await response.text()) };
  } catch (cause) {
    const message = status
      ? `The answer, with status ${status}, could not be read.`
      : "The daemon does not answer.";
    throw new Refusal(status, { code: "", message, hint: `${cause}` });
  }
}

/** @param {{status: number, json: any}} response */
function accept({ status, json }) {
  if (status < 400) return json;
  throw new Refusal(
    status,
    json?.error?.message ? json.error : { code: "", message: `The status was ${status}.` },
  );
}

/**
 * @param {string} path
 * @param {Record<string, string>} [query] Empty values are left out.
 */
export const get = async (path, query = {}) => accept(await exchange("GET", path + queryText(query)));

/**
 * @param {string} path
 * @param {unknown} [body]
 */
export const post = async (path, body) => accept(await exchange("POST", path, body));

/**
 * For the routes that give a call's result, where a failed call is an answer like any other.
 * @param {"GET" | "POST"} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<Result>}
 */
export async function result(method, path, body) {
  const response = await exchange(method, path, body);
  return response.json?.skill === undefined ? accept(response) : response.json;
}

/** @type {Catalogue | undefined} */
let lastCatalogue;

/** @returns {Promise<Catalogue>} */
export const freshCatalogue = async () => (lastCatalogue = await get("skills"));

export const hasCatalogue = () => lastCatalogue !== undefined;

/** The catalogue as it was last fetched, since a large one runs to megabytes. */
export const catalogue = async () => lastCatalogue ?? freshCatalogue();
