/**
 * @param {object} input
 * @param {string} input.name The person to greet.
 * @returns {{greeting: string}}
 */
export default function greet({ name }) {
  return { greeting: `Hello, ${name}!` };
}
