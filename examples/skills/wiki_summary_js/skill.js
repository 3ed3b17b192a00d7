import { SkillError } from "skillcell";

const SUMMARIES = "https://en.wikipedia.org/api/rest_v1/page/summary/";

/**
 * @param {object} input
 * @param {string} input.title The article's title, such as "Ada Lovelace".
 * @returns {Promise<{title: string, summary: string}>}
 */
export default async function summarize({ title }) {
  const response = await fetch(SUMMARIES + encodeURIComponent(title.replaceAll(" ", "_")), {
    headers: { "user-agent": "skillcell-example/1.0" },
  });
  if (response.status === 404) throw new SkillError("BUSI_NO_ARTICLE", `there is no article "${title}"`);
  if (!response.ok) throw new Error(`Wikipedia answered with status ${response.status}`);
  const article = await response.json();
  return { title: article.title, summary: article.extract };
}
